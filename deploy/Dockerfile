# From the repository's top: docker build -f deploy/Dockerfile .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY streamer streamer
COPY services services
COPY migrations migrations
RUN python -m venv /opt/streamer && /opt/streamer/bin/pip install --no-cache-dir '.[services]'

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home streamer \
    && install -d -o streamer -g streamer /var/lib/streamer /var/cache/streamer
COPY --from=build /opt/streamer /opt/streamer
ENV PATH=/opt/streamer/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/streamer \
    STREAMER_STATE=/var/lib/streamer
USER 10001
WORKDIR /home/streamer
ENTRYPOINT ["streamer"]
CMD ["--help"]
