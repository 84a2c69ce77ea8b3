# @package _global_
# Which of your files are used, and what their names say.
defaults:
  - own
  - _self_

data:
  classes: null # a list; null is all
  include: null # patterns of paths, such as "*.jpg"
  exclude: null
  label_pattern: null # a regular expression whose group finds the class in a file's name
  group_pattern: null
