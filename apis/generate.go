// Package apis holds the API types of provider-coder, one package for each
// group and version. They are the only packages of this module meant for import.
package apis

//go:generate go tool controller-gen object paths=./...
//go:generate go tool controller-gen crd paths=./coder/... output:crd:dir=../package/provider/crds
//go:generate go run ../cmd/generate ..
