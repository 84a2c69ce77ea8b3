notebook:
  _target_: own_parts.Notebook
  path: ???
