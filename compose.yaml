services:
  sportello:
    build:
      context: .
      args:
        EXTRAS: "" # Such as "voice stripe".
    env_file:
      - path: .env
        required: false
    environment: # These two overrule any folders in .env, which are the host's.
      SPORTELLO_HOME: /data
      SPORTELLO_MODELS: /models
    volumes:
      - data:/data
      - models:/models
    # The HTTP server, a proxy and a model server then all meet on 127.0.0.1, as without Docker.
    network_mode: host
    init: true
    restart: unless-stopped
    # The bot lets a payment under way finish.
    stop_grace_period: 5m
    logging:
      driver: local # Unlike the default, it deletes old logs.

volumes:
  data:
  models:
