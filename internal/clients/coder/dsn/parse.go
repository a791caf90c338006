package dsn

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// pgx has a parser, but it reads files and PG* variables, refuses passwords
// that Coder accepts, and quotes its input in errors. So this package has its
// own, and none of its errors quotes the input.

// params are libpq's connection parameters, by their keywords.
type params map[string]string

func invalid(format string, args ...any) error {
	return problem.New(problem.InvalidURL, "cannot use the database's connection string: "+format, args...)
}

// parseString reads a URL or keyword=value pairs.
func parseString(s string) (params, error) {
	// A file saved on Windows may start with a byte order mark.
	s = strings.TrimSpace(strings.TrimPrefix(s, "\ufeff"))
	for _, scheme := range []string{"postgres://", "postgresql://"} {
		if len(s) >= len(scheme) && strings.EqualFold(s[:len(scheme)], scheme) {
			return parseURL(s[len(scheme):])
		}
	}
	if !keyword.MatchString(s) {
		return nil, invalid("it must start with postgres:// or postgresql://, or be keyword=value pairs")
	}
	return parseKeywords(s)
}

var (
	// A host is an IPv6 address in brackets, or has none of a URL's delimiters.
	hostPort = regexp.MustCompile(`^(?:\[([^\]@]+)\]|([^\[\]:@#]*))(?::([0-9]*))?$`)
	// These are the credentials that Go's URL parser, and so Coder, decodes.
	escapedCredentials = regexp.MustCompile(`^(?:[-A-Za-z0-9._:~!$&'()*+,;=@]|%[0-9A-Fa-f]{2})*$`)
	keyword            = regexp.MustCompile(`^([a-z_]+)\s*=\s*`)
)

// parseURL reads what follows the scheme. A password may have any character
// unescaped, so the credentials end at the first @ that a location follows.
func parseURL(s string) (params, error) {
	if p, ok := parseLocation(s); ok {
		return p, nil
	}
	for i := range len(s) {
		if s[i] != '@' {
			continue
		}
		p, ok := parseLocation(s[i+1:])
		if !ok {
			continue
		}
		user, password, _ := strings.Cut(s[:i], ":")
		if escapedCredentials.MatchString(s[:i]) {
			password = unescape(password, url.PathUnescape)
		}
		p.setIfEmpty("user", unescape(user, url.PathUnescape))
		p.setIfEmpty("password", password)
		return p, nil
	}
	return nil, invalid("it must have the form postgres://user:password@host:port/database?parameter=value")
}

// parseLocation reads host[:port],.../database?query.
func parseLocation(s string) (params, bool) {
	s, query, _ := strings.Cut(s, "?")
	authority, database, _ := strings.Cut(s, "/")
	if strings.ContainsAny(database, "@#") {
		return nil, false
	}
	p := params{}
	for pair := range strings.SplitSeq(query, "&") {
		key, value, _ := strings.Cut(pair, "=")
		// An @ anywhere else is more likely the end of a password.
		if strings.Contains(pair, "@") && !slices.Contains([]string{"user", "password", "application_name", "options"}, key) {
			return nil, false
		}
		// If a parameter is repeated, Coder uses the first value.
		p.setIfEmpty(key, unescape(value, url.QueryUnescape))
	}
	var hosts, ports []string
	for entry := range strings.SplitSeq(authority, ",") {
		m := hostPort.FindStringSubmatch(entry)
		if m == nil {
			return nil, false
		}
		hosts = append(hosts, unescape(m[1]+m[2], url.PathUnescape))
		ports = append(ports, m[3])
	}
	p.setIfEmpty("host", strings.Join(hosts, ","))
	p.setIfEmpty("port", strings.Join(ports, ","))
	p.setIfEmpty("dbname", unescape(database, url.PathUnescape))
	return p, true
}

// parseKeywords reads pairs such as host=db password='it\'s'.
func parseKeywords(s string) (params, error) {
	p := params{}
	for s != "" {
		m := keyword.FindStringSubmatch(s)
		if m == nil {
			return nil, invalid("it must be keyword=value pairs, with single quotes around a value that has spaces")
		}
		value, rest, ok := cutValue(s[len(m[0]):])
		if !ok {
			return nil, invalid("a quoted value is not closed")
		}
		p[m[1]] = value
		s = strings.TrimLeftFunc(rest, unicode.IsSpace)
	}
	return p, nil
}

// cutValue splits off the first value, which may be in single quotes. ok is
// false if a quote is not closed.
func cutValue(s string) (value, rest string, ok bool) {
	s, quoted := strings.CutPrefix(s, "'")
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\' && i+1 < len(s):
			i++
		case quoted && c == '\'', !quoted && strings.IndexByte(" \t\r\n\f\v", c) >= 0:
			return b.String(), s[i+1:], true
		}
		b.WriteByte(s[i])
	}
	return b.String(), "", !quoted
}

func (p params) setIfEmpty(key, value string) {
	if p[key] == "" {
		p[key] = value
	}
}

// unescape returns s unchanged if it cannot be decoded.
func unescape(s string, decode func(string) (string, error)) string {
	if decoded, err := decode(s); err == nil {
		return decoded
	}
	return s
}
