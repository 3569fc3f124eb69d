scrape_configs:
  - job_name: sandprof
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:4318"]
    # The file holds the collector's SANDPROF_READ_TOKEN. Without tokens, leave these two lines out.
    authorization:
      credentials_file: read-token
