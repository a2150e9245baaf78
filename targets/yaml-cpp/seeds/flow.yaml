{a: [1, "t\u00e9\n", 'it''s'], ? b : &x !!str c, d: *x}
