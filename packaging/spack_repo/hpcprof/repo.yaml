repo:
  namespace: hpcprof
  api: v2.0
