// Package coder reads and writes tokens in Coder's PostgreSQL database. All of
// the provider's SQL is here. Every error that it returns is a *problem.Problem.
package coder

import (
	"crypto/sha256"
	"encoding/json"
	"net"
	"strconv"
	"strings"
)

// A Connection is everything needed to reach a database. It refers to no file
// and no environment variable. Revocation records store it as JSON.
type Connection struct {
	Hosts    []Host `json:"hosts"`
	Database string `json:"database"`
	User     string `json:"user"`
	Password []byte `json:"password,omitempty"`

	SSLMode        string `json:"sslMode"`
	SSLNegotiation string `json:"sslNegotiation,omitempty"`
	ChannelBinding string `json:"channelBinding,omitempty"`
	CA             string `json:"ca,omitempty"`
	ClientCert     string `json:"clientCert,omitempty"`
	ClientKey      string `json:"clientKey,omitempty"`

	SearchPath string `json:"searchPath,omitempty"`
	Options    string `json:"options,omitempty"`
}

// A Host is one server of a Connection.
type Host struct {
	// Name is as the user wrote it, and is what a certificate must be for.
	Name string `json:"name"`
	// Namespace is set if Name is a bare service name, which resolves there.
	Namespace string `json:"namespace,omitempty"`
	Port      uint16 `json:"port"`
}

func (h Host) dialName() string {
	if h.Namespace == "" {
		return h.Name
	}
	return h.Name + "." + h.Namespace + ".svc"
}

// Address names the hosts, ports and database. It says where to look, and
// nothing about which deployment is there.
func (c Connection) Address() string {
	hosts := make([]string, len(c.Hosts))
	for i, h := range c.Hosts {
		hosts[i] = net.JoinHostPort(h.dialName(), strconv.Itoa(int(h.Port)))
	}
	return strings.Join(hosts, ",") + "/" + c.Database
}

// String returns the address, so that printing a Connection shows no password.
func (c Connection) String() string { return c.Address() }

// A ConnectionKey is equal for Connections that are equal, credentials included.
type ConnectionKey [sha256.Size]byte

// Key returns the key of c.
func (c Connection) Key() ConnectionKey {
	data, _ := json.Marshal(c) // Strings and numbers always encode.
	return sha256.Sum256(data)
}
