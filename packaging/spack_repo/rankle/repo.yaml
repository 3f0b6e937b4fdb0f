repo:
  namespace: rankle
  api: v2.0
