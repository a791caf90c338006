# The kubectl plugin's part of a release. build.sh runs it, and sets the variables.
version: 2
project_name: kubectl-coder_token
dist: _output/goreleaser
snapshot:
  version_template: '{{ trimprefix .Env.VERSION "v" }}'

builds:
- main: ./cmd/kubectl-coder_token
  targets: [linux_amd64_v1, linux_arm64, darwin_amd64_v1, darwin_arm64, windows_amd64_v1]
  ldflags: ['-s -w -X main.version={{ .Env.VERSION }}']
  mod_timestamp: '{{ .Env.COMMIT_TIMESTAMP }}'

archives:
- name_template: '{{ .ProjectName }}_{{ .Os }}_{{ .Arch }}'
  formats: [tar.gz]
  format_overrides:
  - {goos: windows, formats: [zip]}
  # Nothing of the machine or of the hour may get into an archive.
  builds_info: {owner: root, group: root, mode: 0755}
  files:
  - src: LICENSE
    info: {owner: root, group: root, mode: 0644, mtime: '{{ .Env.COMMIT_DATE }}'}

krews:
- name: coder-token
  homepage: 'https://github.com/{{ .Env.REPOSITORY }}'
  url_template: 'https://github.com/{{ .Env.REPOSITORY }}/releases/download/{{ .Env.VERSION }}/{{ .ArtifactName }}'
  short_description: Find, rotate and revoke Coder API tokens
  description: Lists the Coder API keys that provider-coder looks after, says whose a leaked one is, and revokes it.
  # The manifest is only written to a file, so no index is ever changed.
  repository: {owner: kubernetes-sigs, name: krew-index}
  skip_upload: true

checksum: {disable: true}
changelog: {disable: true}
release: {disable: true}
