# From the top of the repository: docker build -f docker/Dockerfile -t restride .
ARG BASE=debian:12-slim

FROM ${BASE} AS toolchain
COPY tools/build-packages.txt /tmp/
# The upgrade, because Debian keeps only the sources of its current versions.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get upgrade -y \
 && DEBIAN_FRONTEND=noninteractive xargs -a /tmp/build-packages.txt \
      apt-get install -y --no-install-recommends ca-certificates

FROM toolchain AS build
COPY . /src
RUN cmake -S /src -B /build -G Ninja -DCMAKE_INSTALL_PREFIX=/usr -DRESTRIDE_BUILD_TESTS=OFF \
 && cmake --build /build --parallel "$(nproc)" \
 && DESTDIR=/image cmake --install /build --component runtime --strip \
 && /src/docker/assemble-root.sh /image

FROM scratch
LABEL org.opencontainers.image.title="restride" \
      org.opencontainers.image.description="Decodes, augments, slices and reduces tensors over gRPC" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /image /
# A number, because Kubernetes cannot tell from a name that the user is not root.
USER 65532:65532
ENV PATH=/usr/bin RESTRIDE_LISTEN=0.0.0.0:50051
EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=5s CMD ["restride", "health", "--deadline", "4s"]
ENTRYPOINT ["restride-server"]
