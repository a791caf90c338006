package keys

import "testing"

// A record that a TokenExchange has left takes a revokeAt at once, and the TokenExchange may come back within that second.
func TestANewSeriesIsNotOwedToTheRevokeAtOfItsOwnSecond(t *testing.T) {
	w := newWorld(t, "")
	w.Record.ExchangeUID, w.Record.RevokeAt = "exchange", w.Now
	v, inventory := Judge(w.facts())
	w.Record = inventory.WithNewSeries(v.Record, "series")

	_, inventory = Judge(w.facts())
	expect(t, "the open series", inventory.SeriesAtHome(), "series")
}
