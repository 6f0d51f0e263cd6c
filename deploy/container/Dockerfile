# From the repository's root: docker build -f deploy/container/Dockerfile -t emas .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/emas ./cmd/emas && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/emas /usr/local/bin/emas
COPY --from=build --chown=65532:65532 /out/data /var/lib/emas
ENV PATH=/usr/local/bin
USER 65532:65532
# Every command finds emas.yaml here.
WORKDIR /etc/emas
EXPOSE 8443 8444
ENTRYPOINT ["emas"]
CMD ["serve", "--json"]
