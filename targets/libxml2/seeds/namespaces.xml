<a:root xmlns:a="urn:a" xmlns="urn:b" xml:space="preserve"><?target data?><b a:c="d"><![CDATA[<raw>]]></b></a:root>
