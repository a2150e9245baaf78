%YAML 1.2
---
literal: |
  one
  two
folded: >-
  three
...
