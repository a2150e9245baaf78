<!DOCTYPE list [
<!ELEMENT list (item+, note?)>
<!ELEMENT item (#PCDATA)>
<!ATTLIST item key ID #REQUIRED kind (a|b) "a">
<!ENTITY word "text">
]>
<list><item key="k">&word;</item></list>
