# Build this on the machine that will run it: a compiled llama.cpp is tuned to the processor.
FROM python:3.11-bookworm AS build
WORKDIR /app
COPY . .
# Such as "voice stripe".
ARG EXTRAS=""
# pip's cache keeps a compiled llama.cpp, so an upgrade does not compile it again.
# The bot's account cannot write bytecode here, and each health check would compile the sources.
RUN --mount=type=cache,target=/root/.cache/pip \
    python3 start.py --version \
    && if [ -n "$EXTRAS" ]; then python3 start.py add $EXTRAS; fi \
    && python3 -m compileall -q bot \
    && chmod -R a+rX /app

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home sportello \
    && install -d -o sportello -m 700 /data /models
COPY --from=build /app /app
ENV PATH=/app/.venv/bin:$PATH SPORTELLO_HOME=/data SPORTELLO_MODELS=/models
USER sportello
WORKDIR /data
VOLUME ["/data", "/models"]
# The first start downloads the models.
HEALTHCHECK --interval=15s --timeout=10s --retries=2 --start-period=30m CMD ["sportello", "health"]
ENTRYPOINT ["sportello"]
CMD ["run"]
