nodeAgent:
  enabled: true
  metadataUrl: http://metadata.invalid
  waitRoutes: true
