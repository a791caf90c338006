package coder

// A ConnectionSource says which Secrets describe a Connection. It has no credentials itself.
type ConnectionSource struct {
	// Secret has the connection string or its parts. It may be zero if AWSRegion is set.
	Secret SecretRef
	// CA and ClientCert are zero if there is no such Secret.
	CA         SecretRef
	ClientCert SecretRef

	// PasswordKey is the key of Secret that has the password, or "" for the usual ones.
	PasswordKey string
	// AWSRegion is as in Connection.
	AWSRegion string

	Overrides
}

// IsKnown reports whether the source describes a connection. A record of format 1 has none.
func (s ConnectionSource) IsKnown() bool { return s.Secret.Name != "" || s.AWSRegion != "" }

// Overrides replace what a Secret says, or supply what it lacks. A zero field does neither.
type Overrides struct {
	Host     string
	Port     int32
	User     string
	Database string
	SSLMode  string
}

// A SecretRef names a Secret, and a key in it unless the default applies.
type SecretRef struct {
	Namespace string
	Name      string
	Key       string
}
