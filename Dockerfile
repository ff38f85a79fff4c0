# Any image with Go and CA certificates will do, such as your registry's mirror.
ARG GO_IMAGE=docker.io/library/golang:1.26

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY . .
ARG TARGETOS TARGETARCH VERSION GOPROXY
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOOS=$TARGETOS GOARCH=$TARGETARCH sh deploy/build.sh /out/usr/local/bin/provisionerd "$VERSION" && \
    mkdir -m 1777 /out/tmp

FROM scratch
LABEL org.opencontainers.image.title=provisionerd org.opencontainers.image.licenses=AGPL-3.0-only
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /
COPY LICENSE /
ENV PATH=/usr/local/bin HOME=/tmp
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/provisionerd"]
CMD ["start"]
