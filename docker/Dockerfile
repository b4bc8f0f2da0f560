# docker build --file docker/Dockerfile --tag levee .
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUN_IMAGE=debian:bookworm-slim

FROM $BUILD_IMAGE AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package levee && mkdir /warehouse

FROM $RUN_IMAGE
# A cloud store's certificate is checked against these.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /warehouse /warehouse
COPY --from=build /source/target/release/levee /usr/local/bin/
USER 65532:65532
ENV LEVEE_WAREHOUSE=/warehouse LEVEE_LISTEN=0.0.0.0:5432 LEVEE_HTTP=0.0.0.0:8080 LEVEE_LOG_FORMAT=json
EXPOSE 5432 8080
HEALTHCHECK --interval=5s --timeout=8s --start-period=30s CMD ["levee", "health"]
ENTRYPOINT ["levee"]
CMD ["serve"]
