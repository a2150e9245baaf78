SELECT 1+2.5, substr('abc',2), CAST(x'41' AS TEXT), CASE WHEN 'a' LIKE 'A%' THEN 1 END, json_extract('[1]','$[0]');
