<?xml version="1.0" encoding="UTF-8"?>
<shelf id="1"><book lang='en'>A &amp; B &#x41;</book><!-- note --><empty/></shelf>
