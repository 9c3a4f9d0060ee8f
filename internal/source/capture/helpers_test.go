package capture

import (
	"errors"
	"io"
	"testing"

	"github.com/weir/weir/internal/traffic"
)

// result is all that a Reader gave.
type result struct {
	Totals
	records  []traffic.Record // with PayloadAt cleared, since it depends on the batch
	payloads []string
	batches  []int // the number of records in each
}

func read(stdin io.Reader, paths ...string) (result, error) {
	var res result
	r, err := Open(paths, stdin)
	if err != nil {
		return res, err
	}
	defer r.Close()
	var b traffic.Batch
	for {
		if err := r.Read(&b); errors.Is(err, io.EOF) {
			res.Totals = r.Totals()
			return res, nil
		} else if err != nil {
			return res, err
		}
		res.batches = append(res.batches, len(b.Records))
		for _, record := range b.Records {
			res.payloads = append(res.payloads, string(b.Payload(&record)))
			record.PayloadAt = 0
			res.records = append(res.records, record)
		}
		clear(b.Data[:cap(b.Data)]) // the batch is ours, so the Reader must not depend on it
	}
}

func mustRead(t *testing.T, stdin io.Reader, paths ...string) result {
	t.Helper()
	res, err := read(stdin, paths...)
	if err != nil {
		t.Fatal(err)
	}
	return res
}

// ids returns which packets were read, in order.
func (res result) ids() (all []int) {
	for _, r := range res.records {
		all = append(all, int(uint32(r.Src.Lo)))
	}
	return all
}
