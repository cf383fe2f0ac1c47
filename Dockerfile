# The gateway alone, for remote upstreams. For local ones, copy its binary into an image that has their runtime.
#
#   docker build --build-arg VERSION=v0.1.0 -t mcp-gateway .
#   docker run -p 8080:8080 -v "$PWD/my-gateway.d:/etc/mcp-gateway/gateway.d:ro" -v gateway-state:/var/lib/mcp-gateway mcp-gateway
FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags "-s -w -X main.version=$VERSION" -o /mcp-gateway ./cmd/mcp-gateway \
 && mkdir /empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /mcp-gateway /usr/local/bin/
COPY --from=build --chown=65532:65532 /empty /tmp
COPY --from=build --chown=65532:65532 /empty /var/lib/mcp-gateway
USER 65532:65532
# The default state directory is then inside the volume.
ENV MCP_GATEWAY_CONFIG=/etc/mcp-gateway/gateway.d XDG_STATE_HOME=/var/lib HOME=/tmp
VOLUME /var/lib/mcp-gateway
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/mcp-gateway"]
CMD ["serve", "--listen", "0.0.0.0:8080"]
