// Package dsn turns what a user's Secret says about a database into a
// coder.Connection. It links no Kubernetes client, so it fuzzes in seconds.
package dsn

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

const (
	maxStringLength = 64 << 10
	maxHosts        = 8
)

var (
	hostName = regexp.MustCompile(`^[A-Za-z0-9_][-A-Za-z0-9_.]{0,252}$`)
	// In "dbname= password=x", the database's name swallows the password. Names
	// are shown in conditions, so a name that looks like this is refused.
	swallowedText = regexp.MustCompile(`=|://|[[:cntrl:]]`)
)

// An Input is what a user gave to describe a database.
type Input struct {
	Content Content
	// Namespace is where a bare service name resolves.
	Namespace string

	// These override what Content says.
	coder.Overrides

	CA, ClientCert, ClientKey string
	// AWSRegion is set for a login through RDS IAM.
	AWSRegion string
}

// These end a message about a login without a password.
const (
	AdviceOnPassword = "name the key that has the password in database.passwordKey"
	AdviceOnIAM      = "set database.awsIAM in a ClusterProviderConfig to log in through RDS IAM"
)

// Parse turns an Input into a connection, reading it as Coder would. Parameters
// that only tune a client, such as keepalives, are ignored.
func Parse(src Input) (coder.Connection, error) {
	p, err := paramsOf(src.Content)
	if err != nil {
		return coder.Connection{}, err
	}
	c := coder.Connection{
		// Without a name, Coder is in the database that is named after its own user.
		Database:       cmp.Or(src.Database, p["dbname"], p["database"], p["user"], src.User),
		User:           cmp.Or(src.User, p["user"]),
		Password:       []byte(p["password"]),
		SSLMode:        cmp.Or(src.SSLMode, p["sslmode"], "require"),
		SSLNegotiation: p["sslnegotiation"],
		ChannelBinding: p["channel_binding"],
		CA:             src.CA,
		ClientCert:     src.ClientCert,
		ClientKey:      src.ClientKey,
		SearchPath:     p["search_path"],
		Options:        p["options"],
	}
	if p["sslinline"] == "true" {
		c.CA = cmp.Or(c.CA, p["sslrootcert"])
		if c.ClientCert == "" {
			c.ClientCert, c.ClientKey = p["sslcert"], p["sslkey"]
		}
	}
	if p["sslrootcert"] == "system" {
		c.SSLMode = cmp.Or(src.SSLMode, p["sslmode"], "verify-full")
	}
	if src.AWSRegion != "" {
		// The login token is sent as it is, so the server must prove its name.
		c.AWSRegion, c.Password, c.SSLMode = src.AWSRegion, nil, "verify-full"
	}
	if err := refuseFiles(p, c); err != nil {
		return coder.Connection{}, err
	}
	if c.ConnectTimeout, err = connectTimeoutOf(p); err != nil {
		return coder.Connection{}, err
	}
	if c.Hosts, err = hostsOf(withAddress(p, src.Overrides), src.Namespace); err != nil {
		return coder.Connection{}, err
	}
	// If the Secret alone names no usable host, it names none of these.
	namedBySecret, _ := hostsOf(p, src.Namespace)
	c.NoClearPassword = len(c.Password) > 0 && !slices.Equal(c.Hosts, namedBySecret)
	if slices.ContainsFunc(c.Hosts, func(h coder.Host) bool { return coder.MayBePodOfService(h.Name) }) {
		c.SearchNamespace = src.Namespace
	}
	if err := validate(c); err != nil {
		return coder.Connection{}, err
	}
	return withSafeguards(c, p)
}

const (
	// MaxConnectTimeout leaves time for one transaction before a reconcile is ended.
	MaxConnectTimeout = 12 * time.Second
	// minConnectTimeout is libpq's.
	minConnectTimeout = 2 * time.Second
)

func connectTimeoutOf(p params) (time.Duration, error) {
	if p["connect_timeout"] == "" {
		return 0, nil
	}
	seconds, err := strconv.ParseInt(strings.TrimSpace(p["connect_timeout"]), 10, 32)
	switch {
	case err != nil:
		return 0, invalid("connect_timeout must be a whole number of seconds")
	case seconds <= 0:
		// To libpq this means no limit.
		return MaxConnectTimeout, nil
	}
	return min(max(time.Duration(seconds)*time.Second, minConnectTimeout), MaxConnectTimeout), nil
}

func validate(c coder.Connection) error {
	switch {
	case c.User == "":
		return invalid("it names no user; set database.user")
	case len(c.Password) == 0 && c.ClientCert == "" && c.AWSRegion == "" && slices.ContainsFunc(c.Hosts, isRDS):
		return invalid("it names a database of RDS and no password; " + AdviceOnPassword + ", or " + AdviceOnIAM)
	case strings.Contains(c.User+c.Database+c.Options+c.SearchPath+string(c.Password), "\x00"):
		return invalid("it has a NUL character")
	case swallowedText.MatchString(c.User), swallowedText.MatchString(c.Database):
		return invalid("the name of the user or the database runs into other text; look for an empty value, a wrong separator or a second line")
	case !slices.Contains([]string{"disable", "allow", "prefer", "require", "verify-ca", "verify-full"}, c.SSLMode):
		return invalid("sslmode must be disable, allow, prefer, require, verify-ca or verify-full")
	case !slices.Contains([]string{"", "disable", "prefer", "require"}, c.ChannelBinding):
		return invalid("channel_binding must be disable, prefer or require")
	case !slices.Contains([]string{"", "postgres", "direct"}, c.SSLNegotiation):
		return invalid("sslnegotiation must be postgres or direct")
	}
	return nil
}

func isRDS(h coder.Host) bool { return strings.Contains(h.Name, ".rds.amazonaws.com") }

// withAddress returns the parameters with the host and the port of the overrides.
func withAddress(p params, o coder.Overrides) params {
	p = maps.Clone(p)
	if o.Host != "" {
		p["host"] = o.Host
		// One host stands in for all.
		p["port"], _, _ = strings.Cut(p["port"], ",")
	}
	if o.Port != 0 {
		p["port"] = strconv.Itoa(int(o.Port))
	}
	return p
}

func paramsOf(c Content) (params, error) {
	if len(c.String) > maxStringLength {
		return nil, invalid("it is longer than %d bytes", maxStringLength)
	}
	p := paramsOfParts(c)
	if c.String != "" {
		var err error
		if p, err = parseString(c.String); err != nil {
			return nil, err
		}
	}
	p.setIfEmpty("user", strings.TrimSpace(c.User))
	p["password"] = cmp.Or(strings.TrimRight(c.Password, "\r\n"), p["password"])
	return p, nil
}

func paramsOfParts(c Content) params {
	p := params{
		"host":    strings.TrimSpace(c.Host),
		"port":    strings.TrimSpace(c.Port),
		"dbname":  strings.TrimSpace(c.Database),
		"sslmode": strings.TrimSpace(c.SSLMode),
	}
	// An RDS endpoint has the port in it.
	if host, port, err := net.SplitHostPort(p["host"]); err == nil {
		p["host"] = host
		p.setIfEmpty("port", port)
	}
	return p
}

// refuseFiles returns an error if the connection needs a file. The path is meant
// for Coder's pod, and here it would name one of the provider's own files.
// Ignoring it could weaken TLS silently.
func refuseFiles(p params, c coder.Connection) error {
	usesTLS := c.SSLMode != "disable"
	switch {
	case p["service"] != "" || p["servicefile"] != "":
		return invalid("service refers to a file, which the provider does not read; give the host, user and password")
	case p["passfile"] != "" && len(c.Password) == 0:
		return invalid("passfile names a file, which the provider does not read; give the password")
	case usesTLS && p["sslrootcert"] != "" && p["sslrootcert"] != "system" && c.CA == "":
		return invalid("sslrootcert names a file, which the provider does not read; set database.caSecretRef")
	case usesTLS && p["sslcrl"]+p["sslcrldir"] != "":
		return invalid("sslcrl and sslcrldir name files, which the provider does not read, so it cannot check for revoked certificates; give it a Secret without them")
	case usesTLS && p["sslcert"]+p["sslkey"] != "" && c.ClientCert == "":
		return invalid("sslcert and sslkey name files, which the provider does not read; set database.clientCertSecretRef")
	}
	return nil
}

func hostsOf(p params, namespace string) ([]coder.Host, error) {
	names, ports := strings.Split(cmp.Or(p["host"], p["hostaddr"]), ","), strings.Split(p["port"], ",")
	if len(names) > maxHosts {
		return nil, invalid("it names more than %d hosts", maxHosts)
	}
	if len(ports) != 1 && len(ports) != len(names) {
		return nil, invalid("it must have one port, or one for each host")
	}
	hosts := make([]coder.Host, len(names))
	for i, name := range names {
		port, err := strconv.ParseUint(cmp.Or(ports[i%len(ports)], "5432"), 10, 16)
		if err != nil || port == 0 {
			return nil, invalid("a port must be a number from 1 to 65535")
		}
		h := coder.Host{Name: strings.ToLower(strings.Trim(name, "[]")), Port: uint16(port)}
		ip, err := netip.ParseAddr(h.Name)
		switch {
		case name == "":
			return nil, invalid("it names no host; set database.host")
		case name[0] == '/' || name[0] == '@':
			return nil, invalid("it names a Unix socket, which the provider does not use; set database.host")
		case err == nil && ip.Zone() == "", h.Name == "localhost":
		case !hostName.MatchString(h.Name):
			return nil, invalid("a host must be a DNS name or an IP address")
		case !strings.Contains(h.Name, "."):
			h.Namespace = namespace
		}
		hosts[i] = h
	}
	return hosts, nil
}
