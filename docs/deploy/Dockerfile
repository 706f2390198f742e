# From the root of the repository: docker build -f docs/deploy/Dockerfile -t streamgauge .
FROM rust:1.100-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package streamgauge-cli --features kafka,s3

FROM debian:trixie-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates libssl3t64 \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/streamgauge /usr/local/bin/
USER 65532
ENTRYPOINT ["streamgauge"]
