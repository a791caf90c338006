package coder

import (
	"crypto/sha256"
	"encoding/json"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// A Connection is everything needed to reach a database. It refers to no file
// and no environment variable.
type Connection struct {
	Hosts    []Host
	Database string
	User     string
	Password []byte
	// AWSRegion is set if the login is through RDS IAM. Its token is signed for each new session and
	// is no part of the Connection, so nothing that is stored or compared changes with it.
	AWSRegion string
	// RequireAuth is libpq's require_auth, as a list of the methods that are allowed. Empty allows all.
	RequireAuth string
	// NoClearPassword forbids sending the password as it is. It is set if a config, and not
	// the Secret, names the server: whoever writes a config may be unable to read the Secret.
	NoClearPassword bool
	// SearchNamespace is set if a host's name has one dot. Such a name is first looked up as
	// pod.service in that namespace, as it is for Coder.
	SearchNamespace string

	SSLMode        string
	SSLNegotiation string
	ChannelBinding string
	// NeedsTLS13 is set if TLS 1.2 will not do.
	NeedsTLS13 bool
	// CA, ClientCert and ClientKey are in PEM form.
	CA         string
	ClientCert string
	ClientKey  string

	SearchPath string
	Options    string
	// ConnectTimeout is how long one login may take, or zero for the default.
	ConnectTimeout time.Duration
}

// A Host is one server of a Connection.
type Host struct {
	// Name is as the user wrote it. The server's certificate must be for this name.
	Name string
	// Namespace is set if Name is the bare name of a Service in that namespace.
	Namespace string
	Port      uint16
}

// DialName returns the name under which the provider's pod finds the host.
func (h Host) DialName() string {
	if h.Namespace == "" {
		return h.Name
	}
	return h.Name + "." + h.Namespace + ".svc"
}

// MayBePodOfService reports whether a host's name has the form pod.service.
func MayBePodOfService(name string) bool {
	return strings.Count(name, ".") == 1 && !strings.HasSuffix(name, ".")
}

// Address names the hosts, ports and database, as in "db.example:5432/coder".
// It does not tell which Coder deployment is there. Revocation records store
// addresses, so the spelling cannot change.
func (c Connection) Address() string { return c.address(Host.DialName) }

// PoolName is equal for connections that share sessions and turns. That is the address,
// unless the address can mean another server in each namespace.
func (c Connection) PoolName() string {
	if c.SearchNamespace == "" {
		return c.Address()
	}
	return c.Address() + " in " + c.SearchNamespace
}

// HasAddress reports whether a user means this connection by an address. The user
// may spell a Service's name as the Secret does.
func (c Connection) HasAddress(address string) bool {
	hosts, database, _ := strings.Cut(address, "/")
	address = strings.ToLower(hosts) + "/" + database
	return address == c.Address() || address == c.address(func(h Host) string { return h.Name })
}

func (c Connection) address(nameOf func(Host) string) string {
	hosts := make([]string, len(c.Hosts))
	for i, h := range c.Hosts {
		hosts[i] = net.JoinHostPort(nameOf(h), strconv.Itoa(int(h.Port)))
	}
	return strings.Join(hosts, ",") + "/" + c.Database
}

// NotFound is the problem when the server itself says that the database does not exist.
func (c Connection) NotFound() *problem.Problem {
	return problem.New(problem.DatabaseNotFound, "there is no database at %s; create it, or set database.name to the one that Coder uses", c).
		WithCause(problem.DatabaseDropped)
}

// largeBundle is the size of about five certificates. A cloud's bundle has over a hundred.
const largeBundle = 8 << 10

// HasLargeBundle reports whether CA is too large to be stored with every token.
func (c Connection) HasLargeBundle() bool { return len(c.CA) > largeBundle }

// WithoutLargeBundle returns the connection with only the part of a large CA bundle
// that it needs. authority is that part, as in Identity, or "" if it is not known.
func (c Connection) WithoutLargeBundle(authority string) Connection {
	switch {
	case !c.HasLargeBundle():
	case c.SSLMode == "disable", c.SSLMode == "allow", c.SSLMode == "prefer":
		// These modes check no certificate.
		c.CA = ""
	case authority != "":
		c.CA = authority
	}
	return c
}

// String returns the address, so that printing a Connection shows no password.
func (c Connection) String() string { return c.Address() }

// A ConnectionKey is equal for Connections that are equal, credentials included.
type ConnectionKey [sha256.Size]byte

// Key returns a value that can stand for c in a map.
func (c Connection) Key() ConnectionKey {
	if len(c.Password) == 0 {
		// JSON spells a nil password and an empty password differently.
		c.Password = nil
	}
	data, _ := json.Marshal(c) // Strings and numbers always encode.
	return sha256.Sum256(data)
}
