apiVersion: meta.pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-coder
  annotations:
    friendly-name.meta.crossplane.io: Provider Coder
    meta.crossplane.io/maintainer: The provider-coder contributors
    meta.crossplane.io/source: github.com/crossplane-contrib/provider-coder
    meta.crossplane.io/license: Apache-2.0
    meta.crossplane.io/description: >-
      Mints Coder API tokens in Coder's PostgreSQL database, publishes them as Secrets,
      and replaces and revokes them.
    meta.crossplane.io/readme: >-
      Gives automation a Coder API token, with no person logging in. An OperatorToken mints, renews and
      revokes a token. A TokenPublication writes it to a Secret, and a TokenConsumer rolls a workload
      when it changes. A TokenExchange gives CI jobs short tokens for their OIDC identities. A ProviderConfig or a ClusterProviderConfig names Coder's database.
      To install it, follow docs/install.md in the source, which adds the roles and runtime configs that a package cannot carry.
spec:
  crossplane:
    version: ">=v2.4.0-0"
