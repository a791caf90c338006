apiVersion: meta.pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-coder
  annotations:
    meta.crossplane.io/license: Apache-2.0
    meta.crossplane.io/description: >-
      Mints Coder API tokens in Coder's PostgreSQL database, publishes them as Secrets,
      and replaces and revokes them.
spec:
  crossplane:
    version: ">=v2.4.0-0"
