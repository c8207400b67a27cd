# The two programs and their C libraries, for a user that is not root.
#
#   buildah bud -t bulkhead .       compiles in a container
#   tools/build-image               compiles here and needs no registry
FROM rust:1.95-bookworm AS compile
WORKDIR /src
COPY . .
# Without `bulkhead dev`, which downloads and runs programs.
RUN cargo build --release --locked --no-default-features -p bulkhead \
    && cargo build --profile small --locked -p bulkhead-node-agent \
    && tools/rootfs /rootfs target/release/bulkhead && tools/rootfs /rootfs target/small/bulkhead-node-agent

# tools/build-image puts a directory in the place of this stage.
FROM scratch AS rootfs
COPY --from=compile /rootfs/ /

FROM scratch
LABEL org.opencontainers.image.title="Bulkhead" \
      org.opencontainers.image.description="A sharded replacement for kube-controller-manager" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=rootfs / /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/bulkhead"]
