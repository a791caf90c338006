package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Format is the format that this provider writes. It reads every format up to
// this one, and leaves a record of a later format untouched.
const Format = 3

// ErrDamaged is the error for data that is not a record.
var ErrDamaged = errors.New("is damaged; restore it, or delete it to have it rebuilt from the current database")

// Encode returns a record as it is stored.
func Encode(r Record) []byte {
	data, _ := json.Marshal(toFormat3(r)) // Every field encodes, and times are clamped when they are read from a database.
	return data
}

// Decode reads a stored record. An error completes the sentence "the record …".
// It never quotes the data, which contains passwords.
func Decode(data []byte) (Record, error) {
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(data, &header); err != nil || header.Version < 1 {
		return Record{}, ErrDamaged
	}
	if header.Version > Format {
		return Record{}, fmt.Errorf("has format %d, and this provider reads up to %d; upgrade the provider", header.Version, Format)
	}

	var r Record
	var err error
	switch header.Version {
	case 1:
		r, err = decodeAs(data, fromFormat1)
	case 2:
		r, err = decodeAs(data, fromFormat2)
	default:
		r, err = decodeAs(data, fromFormat3)
	}
	if err != nil || slices.ContainsFunc(r.Endpoints, func(e Endpoint) bool { return len(e.Connection.Hosts) == 0 }) {
		return Record{}, ErrDamaged
	}
	return r, nil
}

func decodeAs[Stored any](data []byte, toRecord func(Stored) Record) (Record, error) {
	var stored Stored
	err := json.Unmarshal(data, &stored)
	return toRecord(stored), err
}
