# From the repository's root: docker build --file deploy/Dockerfile --tag memhold:0.1.1 .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin memhold

# It has a shell, which the runbook needs.
FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/LICENSE-APACHE /src/LICENSE-MIT /usr/share/doc/memhold/
COPY --from=build /src/target/release/memhold /usr/local/bin/
# A new named volume takes its owner from this folder.
RUN install -d -m 0700 -o 65532 -g 65532 /var/lib/memhold
USER 65532:65532
VOLUME /var/lib/memhold

# The data lies one level below the volume, so that a restore can be made beside it.
# At this address the daemon starts only with a certificate, or with MEMHOLD_ALLOW_PLAINTEXT.
ENV MEMHOLD_DATA=/var/lib/memhold/data \
    MEMHOLD_LISTEN=0.0.0.0:7411 \
    MEMHOLD_LOG_FORMAT=json
EXPOSE 7411
# Nothing answers until recovery has finished.
HEALTHCHECK --interval=30s --timeout=10s --start-period=30m CMD ["memhold", "status"]
ENTRYPOINT ["memhold"]
CMD ["serve"]
