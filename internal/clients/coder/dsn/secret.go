package dsn

import (
	"cmp"
	"strings"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// Content is a connection string, or its parts. Beside a string, only a user that the string
// lacks is set, and a password that it lacks or that is to replace its own.
type Content struct {
	String string

	Host, Port, User, Password, Database, SSLMode string
}

// A secretData is the data of a Secret.
type secretData map[string][]byte

// first returns the value of the first of some keys that has one.
func (data secretData) first(keys ...string) string {
	for _, key := range keys {
		if len(data[key]) > 0 {
			return string(data[key])
		}
	}
	return ""
}

// FromSecret picks a database out of a Secret's data, with the password that the source chooses.
func FromSecret(secret map[string][]byte, src coder.ConnectionSource) Content {
	c := secretData(secret).content(src.Secret.Key, src.User)
	if src.PasswordKey != "" || src.AWSRegion != "" {
		c.Password = string(secret[src.PasswordKey])
	}
	return c
}

// content looks for a connection string only under key, if there is one. Otherwise it tries the keys that
// CloudNativePG, Zalando's operator, Bitnami's chart and Crossplane's providers for RDS, Cloud SQL and Azure write.
//
// user is the one that a config names, or "". A Secret may have a password for each of two.
func (data secretData) content(key, user string) Content {
	connectionString := data.first("url", "uri")
	if key != "" {
		connectionString = data.first(key)
	}
	switch {
	case connectionString != "":
		return data.besideString(connectionString, user)
	case key != "":
		return Content{}
	}

	c := Content{
		Host:     data.first("host", "address", "endpoint", "privateIP", "publicIP"),
		Port:     data.first("port"),
		User:     data.first("username", "user"),
		Database: data.first("dbname", "database"),
		SSLMode:  data.first("sslmode"),
	}
	// A Cloud SQL instance publishes the password of postgres, but not the user name. So does
	// Bitnami's chart, unless it has made a user for the application.
	hasOnlySuperuser := data.first(superuserPasswordKey) != "" && data.first("password") == ""
	if c.User == "" && (hasOnlySuperuser || data.first("connectionName", "privateIP", "publicIP") != "") {
		c.User = superuser
	}
	c.Password = data.passwordOf(cmp.Or(user, c.User))
	return c
}

const (
	superuser            = "postgres"
	superuserPasswordKey = "postgres-password"
)

func (data secretData) passwordOf(user string) string {
	password := data.first("password", "attribute.password", "attribute.root_password")
	// A Secret that names its user has that user's password under the usual key.
	if namesUser := data.first("username", "user") != ""; strings.TrimSpace(user) == superuser && (password == "" || !namesUser) {
		return cmp.Or(data.first(superuserPasswordKey), password)
	}
	return password
}

// besideString adds the credentials that a connection string leaves to other keys.
func (data secretData) besideString(s, user string) Content {
	c := Content{String: s}
	p, err := paramsOf(c)
	if err != nil {
		// Parse reports it.
		return c
	}
	if p["user"] == "" {
		c.User = data.first("username", "user")
	}
	if p["password"] == "" {
		c.Password = data.passwordOf(cmp.Or(user, p["user"], c.User))
	}
	return c
}
