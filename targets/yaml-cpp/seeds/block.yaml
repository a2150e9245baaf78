name: value
list:
  - 1
  - two: 2.0
    empty: ~
# comment
