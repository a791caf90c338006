package dsn

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

func fromString(s string) Input {
	return Input{Content: Content{String: s}, Namespace: "team"}
}

// usual returns what postgres://coder:pw@db.example/main means, after an edit.
func usual(edit func(*coder.Connection)) coder.Connection {
	c := coder.Connection{Hosts: []coder.Host{{Name: "db.example", Port: 5432}}, Database: "main", User: "coder", Password: []byte("pw"), SSLMode: "require"}
	c.SearchNamespace = "team"
	edit(&c)
	return c
}

func TestParseString(t *testing.T) {
	const url = "postgres://coder:pw@db.example/main"
	same := func(*coder.Connection) {}
	password := func(p string) func(*coder.Connection) { return func(c *coder.Connection) { c.Password = []byte(p) } }
	hosts := func(h ...coder.Host) func(*coder.Connection) {
		return func(c *coder.Connection) {
			if c.Hosts = h; len(h) == 1 {
				c.SearchNamespace = ""
			}
		}
	}
	cases := map[string]struct {
		in   string
		want func(*coder.Connection)
	}{
		"NoSSLModeIsRequire": {url, same},
		"LongScheme":         {"postgresql://coder:pw@db.example:5432/main", same},
		"Capitals":           {"POSTGRES://coder:pw@DB.Example/main", same},
		"WhiteSpace":         {" \t" + url + "\r\n", same},
		"ByteOrderMark":      {"\ufeff" + url + "\r\n", same},
		"TuningIsIgnored":    {url + "?keepalives=1&application_name=coder@prod&", same},

		"Keywords":            {"host=db.example port=5432 user=coder password=pw dbname=main", same},
		"KeywordsOnLines":     {"host = db.example\r\nuser = coder\r\npassword = pw\r\ndbname = main\r\n", same},
		"KeywordsWithQuotes":  {`host=db.example user=coder password='it\'s a \\ b' dbname='main'`, password(`it's a \ b`)},
		"KeywordsEmptyQuotes": {`host=db.example user=coder password='' dbname=main`, password("")},
		"KeywordsPadding":     {`host=db.example user=coder password=cHc== dbname=main`, password("cHc==")},

		"EscapedPassword":       {"postgres://coder:p%40s%2Fs%25@db.example/main", password("p@s/s%")},
		"PlusIsNotASpace":       {"postgres://coder:a+b@db.example/main", password("a+b")},
		"UnescapedAt":           {"postgres://coder:p@ss@db.example/main", password("p@ss")},
		"UnescapedDelimiters":   {"postgres://coder:a/b?c#d:e[f]@db.example/main", password("a/b?c#d:e[f]")},
		"UnescapedLikeAPort":    {"postgres://coder:123/abc@db.example/main", password("123/abc")},
		"UnescapedLikeAHost":    {"postgres://coder:a@b/c?d@db.example/main", password("a@b/c?d")},
		"UnescapedPercent":      {"postgres://coder:100%@db.example/main", password("100%")},
		"UnescapedIsNotDecoded": {"postgres://coder:a b%41@db.example/main", password("a b%41")},
		"PasswordAsParameter":   {"postgres://coder@db.example/main?password=p%26w@x", password("p&w@x")},
		"AllAsParameters":       {"postgres://?host=db.example&user=coder&password=pw&dbname=main", same},
		"DatabaseAsParameter":   {"postgres://coder:pw@db.example?database=main", same},
		"UserWithAt":            {"postgres://coder@azure:pw@db.example/main", func(c *coder.Connection) { c.User = "coder@azure" }},
		"NoDatabaseIsTheUser":   {"postgres://coder:pw@db.example", func(c *coder.Connection) { c.Database = "coder" }},

		"IPv4":        {"postgres://coder:pw@192.0.2.1:6432/main", hosts(coder.Host{Name: "192.0.2.1", Port: 6432})},
		"IPv6":        {"postgres://coder:pw@[2001:db8::1]:6432/main", hosts(coder.Host{Name: "2001:db8::1", Port: 6432})},
		"IPv6Keyword": {"host=::1 user=coder password=pw dbname=main", hosts(coder.Host{Name: "::1", Port: 5432})},
		"BareName":    {"postgres://coder:pw@pg-rw/main", hosts(coder.Host{Name: "pg-rw", Namespace: "team", Port: 5432})},
		"Localhost":   {"postgres://coder:pw@localhost/main", hosts(coder.Host{Name: "localhost", Port: 5432})},
		"SeveralHosts": {
			"postgres://coder:pw@a.example:1,[::1],b.example:2/main",
			hosts(coder.Host{Name: "a.example", Port: 1}, coder.Host{Name: "::1", Port: 5432}, coder.Host{Name: "b.example", Port: 2}),
		},
		"SeveralHostsOnePort": {
			"host=a.example,b.example port=7 user=coder password=pw dbname=main",
			hosts(coder.Host{Name: "a.example", Port: 7}, coder.Host{Name: "b.example", Port: 7}),
		},

		"SearchPath":            {url + "?search_path=coder,public", func(c *coder.Connection) { c.SearchPath = "coder,public" }},
		"Options":               {url + "?options=-c%20search_path%3Dcoder", func(c *coder.Connection) { c.Options = "-c search_path=coder" }},
		"FirstParameterCounts":  {url + "?sslmode=verify-full&sslmode=disable", func(c *coder.Connection) { c.SSLMode = "verify-full" }},
		"SystemRoots":           {url + "?sslrootcert=system", func(c *coder.Connection) { c.SSLMode = "verify-full" }},
		"InlineCertificate":     {url + "?sslinline=true&sslrootcert=PEM", func(c *coder.Connection) { c.CA = "PEM" }},
		"FilesUnusedWithoutTLS": {url + "?sslmode=disable&sslrootcert=/ca&sslkey=/key", func(c *coder.Connection) { c.SSLMode = "disable" }},
		"PassfileUnused":        {url + "?passfile=/pgpass", same},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			got, err := Parse(fromString(tc.in))
			if diff := cmp.Diff(usual(tc.want), got, cmpopts.EquateEmpty()); err != nil || diff != "" {
				t.Errorf("Parse(%q): %v, -want +got:\n%s", tc.in, err, diff)
			}
		})
	}
}

func TestParseSource(t *testing.T) {
	overriding := func(s string, o coder.Overrides) Input { return Input{Content: Content{String: s}, Overrides: o} }
	neverInClear := func(c *coder.Connection) { c.NoClearPassword = true }
	cases := map[string]struct {
		in   Input
		want func(*coder.Connection)
	}{
		"PartsWithLineEnds": {
			Input{Content: Content{Host: "db.example\n", Port: "5432\n", User: "coder\n", Password: " pw \r\n", Database: "main\n"}},
			func(c *coder.Connection) { c.Password = []byte(" pw ") },
		},
		"EndpointWithPort": {
			Input{Content: Content{Host: "db.example:6432", User: "coder", Password: "pw"}, Overrides: coder.Overrides{Database: "main"}},
			func(c *coder.Connection) { c.Hosts[0].Port = 6432 },
		},
		"HostBesideCredentials": {
			Input{Content: Content{User: "coder", Password: "pw"}, Overrides: coder.Overrides{Host: "db.example", Database: "main"}}, neverInClear,
		},
		"HostForASidecar":             {overriding("postgres://coder:pw@127.0.0.1/main", coder.Overrides{Host: "db.example"}), neverInClear},
		"HostForASocket":              {overriding("postgres://coder:pw@/main?host=/cloudsql/instance", coder.Overrides{Host: "db.example"}), neverInClear},
		"HostForSeveral":              {overriding("postgres://coder:pw@db.example:5432,other:1/main", coder.Overrides{Host: "db.example"}), neverInClear},
		"AnotherPort":                 {overriding("postgres://coder:pw@db.example:1/main", coder.Overrides{Port: 5432}), neverInClear},
		"TheSecretsOwnAddress":        {overriding("postgres://coder:pw@db.example/main", coder.Overrides{Host: "DB.example", Port: 5432}), func(*coder.Connection) {}},
		"AnotherUserKeepsTheDatabase": {overriding("postgres://main:pw@db.example", coder.Overrides{User: "coder"}), func(*coder.Connection) {}},
		"PasswordBesideAString":       {Input{Content: Content{String: "postgres://coder@db.example/main", Password: "pw\n"}}, func(*coder.Connection) {}},
		"OverridesReplaceFiles": {
			Input{
				Content:   Content{String: "postgres://coder:pw@db.example/other?sslmode=require&sslrootcert=/ca&sslcert=/crt&sslkey=/key"},
				Overrides: coder.Overrides{Database: "main", SSLMode: "verify-full"}, CA: "ca", ClientCert: "crt", ClientKey: "key",
			},
			func(c *coder.Connection) {
				c.SSLMode, c.CA, c.ClientCert, c.ClientKey = "verify-full", "ca", "crt", "key"
			},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			tc.in.Namespace = "team"
			got, err := Parse(tc.in)
			if diff := cmp.Diff(usual(tc.want), got); err != nil || diff != "" {
				t.Errorf("Parse: %v, -want +got:\n%s", err, diff)
			}
		})
	}
}

func TestParseRefuses(t *testing.T) {
	const url = "postgres://coder:" + marker + "@db.example/main"
	cases := map[string]struct{ in, want string }{
		"OtherScheme":          {"mysql://coder:" + marker + "@db.example/main", "must start with postgres://"},
		"JDBC":                 {"jdbc:" + url, "must start with postgres://"},
		"InQuotes":             {`"` + url + `"`, "must start with postgres://"},
		"OnlyWhiteSpace":       {"\n", "must start with postgres://"},
		"CutShort":             {"postgres://coder:" + marker, "must have the form"},
		"NoHost":               {"postgres://coder:" + marker + "@/main", "names no host; set database.host"},
		"NoUser":               {"postgres://db.example/main?password=" + marker, "names no user; set database.user"},
		"ForIAM":               {"postgres://coder@coder.abc.eu-west-1.rds.amazonaws.com/main", "set database.awsIAM"},
		"KerberosEncryption":   {"postgres://coder:x@db.example.org/main?gssencmode=require", "gssencmode"},
		"ARevocationList":      {"postgres://coder:x@db.example.org/main?sslcrl=/etc/crl", "sslcrl"},
		"ACertificateMode":     {"postgres://coder:x@db.example.org/main?sslcertmode=require", "sslcertmode"},
		"TLSAskedForTwice":     {"postgres://coder:x@db.example.org/main?requiressl=1&sslmode=prefer", "asks for TLS"},
		"UncheckedSystemRoots": {"postgres://coder:x@db.example.org/main?sslrootcert=system&sslmode=verify-ca", "verify-full"},
		"ALaterTLSOrNone":      {"postgres://coder:x@db.example.org/main?ssl_min_protocol_version=TLSv1.3&sslmode=prefer", "asks for TLS"},
		"AnUnknownTLS":         {"postgres://coder:x@db.example.org/main?ssl_min_protocol_version=SSLv3", "ssl_min_protocol_version"},
		"MixedMethods":         {"postgres://coder:x@db.example.org/main?require_auth=md5,!password", "require_auth"},
		"ATimeoutWithAUnit":    {"postgres://coder:x@db.example.org/main?connect_timeout=5s", "whole number"},
		"BadHost":              {"host=db!example user=coder", "DNS name or an IP address"},
		"BadPort":              {"postgres://coder@db.example:65536", "from 1 to 65535"},
		"TooFewPorts":          {"host=a,b,c port=1,2 user=coder", "one for each host"},
		"TooManyHosts":         {"host=a,b,c,d,e,f,g,h,i user=coder", "more than 8 hosts"},
		"BadSSLMode":           {url + "?sslmode=on", "sslmode must be"},
		"BadBinding":           {url + "?channel_binding=required", "channel_binding must be"},
		"BadNegotiation":       {url + "?sslnegotiation=yes", "sslnegotiation must be"},
		"OpenQuote":            {"host=db password='" + marker, "not closed"},
		"SpaceInValue":         {"host=db password=a " + marker, "single quotes"},
		"NUL":                  {url + "?options=%00", "NUL"},
		"TooLong":              {url + strings.Repeat("x", maxStringLength), "longer than"},

		"RootCertFile":   {url + "?sslrootcert=/ca.crt", "set database.caSecretRef"},
		"CertFile":       {url + "?sslcert=/tls.crt", "set database.clientCertSecretRef"},
		"KeyFile":        {url + "?sslkey=/tls.key", "set database.clientCertSecretRef"},
		"Passfile":       {"postgres://coder@db.example?passfile=/pgpass", "passfile names a file"},
		"Service":        {url + "?service=coder", "service refers to a file"},
		"ServiceFile":    {url + "?servicefile=/services", "service refers to a file"},
		"Socket":         {"host=/sockets user=coder", "Unix socket"},
		"SocketEscaped":  {"postgres://coder@%2Fsockets/main", "Unix socket"},
		"SocketAbstract": {"host=@socket user=coder", "Unix socket"},
		"SocketSecond":   {url + "?host=db.example,/sockets", "Unix socket"},

		// The names of the database and the user are shown in conditions.
		"EmptyDatabaseTakesPassword": {"host=db user=coder dbname= password=" + marker, "runs into"},
		"EmptyUserTakesPassword":     {"host=db dbname=main user= password=" + marker, "runs into"},
		"AmpersandForQuestionMark":   {"postgres://coder@db.example/main&password=" + marker, "runs into"},
		"Semicolons":                 {"host=db user=coder;Password=" + marker, "runs into"},
		"URLAsDatabase":              {"host=db user=coder dbname=" + url, "runs into"},
		"LineAfterURL":               {url + "\n" + marker, "runs into"},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			_, err := Parse(fromString(tc.in))
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Fatalf("Parse: got %v, want an error with %q", err, tc.want)
			}
			checkRefusal(t, err)
		})
	}
}

func TestConnectionKeyAndAddress(t *testing.T) {
	c := usual(func(c *coder.Connection) {
		c.Hosts = []coder.Host{{Name: "pg", Namespace: "team", Port: 1}, {Name: "::1", Port: 2}}
	})
	if diff := cmp.Diff("pg.team.svc:1,[::1]:2/main", c.String()); diff != "" {
		t.Errorf("String: -want +got:\n%s", diff)
	}
	// Sessions and listings are shared by key, so equal keys would lend them out.
	seen := map[coder.ConnectionKey]string{}
	for name, edit := range map[string]func(*coder.Connection){
		"nothing":        func(*coder.Connection) {},
		"user":           func(c *coder.Connection) { c.User = "other" },
		"one bad byte":   func(c *coder.Connection) { c.Password = []byte{0xfe} },
		"other bad byte": func(c *coder.Connection) { c.Password = []byte{0xff} },
		"namespace":      func(c *coder.Connection) { c.Hosts[0].Namespace = "other" },
		"client key":     func(c *coder.Connection) { c.ClientKey = "key" },
		"authority":      func(c *coder.Connection) { c.CA = "ca" },
		"search path":    func(c *coder.Connection) { c.SearchPath = "other" },
	} {
		key := usual(edit).Key()
		if other, ok := seen[key]; ok {
			t.Errorf("changing %s and changing %s give the same key", name, other)
		}
		seen[key] = name
	}
}

func TestConnectTimeoutIsHeededUpToItsBound(t *testing.T) {
	for seconds, want := range map[string]time.Duration{"": 0, "1": 2 * time.Second, "7": 7 * time.Second, "30": MaxConnectTimeout, "0": MaxConnectTimeout} {
		c, err := Parse(Input{Content: Content{String: "postgres://coder:pw@db.example/main?connect_timeout=" + seconds}})
		if err != nil || c.ConnectTimeout != want {
			t.Errorf("connect_timeout=%s: got %s and %v, want %s", seconds, c.ConnectTimeout, err, want)
		}
	}
}

func TestRequireAuthNeverAllowsAClearPasswordToAServerOfTheConfigs(t *testing.T) {
	for requireAuth, want := range map[string]string{"password,md5": "md5", "!md5,!gss,!sspi,!oauth": "scram-sha-256,none", "password": ""} {
		c, err := Parse(Input{Content: Content{String: "postgres://coder:pw@db.example/main?require_auth=" + requireAuth}, Overrides: coder.Overrides{Host: "other.example"}})
		if c.RequireAuth != want || (err != nil) != (want == "") {
			t.Errorf("require_auth=%s: got %q and %v, want %q, or an error if that is empty", requireAuth, c.RequireAuth, err, want)
		}
	}
}
