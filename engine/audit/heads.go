package audit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Head is an entry that a chain is known to have reached.
type Head struct {
	Chain string    `json:"chain"`
	Seq   uint64    `json:"seq"`
	MAC   string    `json:"mac"`
	Time  time.Time `json:"time"`
	// File is the name of the file that holds the entry.
	File string `json:"file"`
	// Final says that the chain's writer stopped there.
	Final bool `json:"final,omitempty"`
}

func (p *position) head(final bool) Head {
	return Head{p.chain, p.seq, string(p.mac[:]), p.at.time(), p.file, final}
}

// envelope is the stored form of anything that is signed, other than an entry.
type envelope struct {
	Version int             `json:"v"`
	Body    json.RawMessage `json:"body"`
	MAC     string          `json:"mac"`
}

// The purposes keep one kind of signed text from passing as another.
const (
	purposeHead   = "head\n"
	purposeLedger = "retired\n"
)

func wrap[T Head | ledger](k *key, purpose string, value T) []byte {
	body, _ := json.Marshal(value) // neither type can fail
	mac := k.sign(append([]byte(purpose), body...))
	data, _ := json.Marshal(envelope{1, body, string(mac[:])})
	return data
}

// unwrap returns as much of the value as can be read, and whether k signed it. k may be nil.
func unwrap[T Head | ledger](k *key, purpose string, data []byte) (value T, authentic bool) {
	var e envelope
	if json.Unmarshal(data, &e) != nil || e.Version != 1 || json.Unmarshal(e.Body, &value) != nil {
		return value, false
	}
	return value, k != nil && k.signed(append([]byte(purpose), e.Body...), []byte(e.MAC))
}

// signedHead is a head ready for [Anchors.Put].
type signedHead struct {
	chain string
	data  []byte
}

func (k *key) signHead(p position, final bool) signedHead {
	return signedHead{p.chain, wrap(k, purposeHead, p.head(final))}
}

// anchorPrefix begins the names of this directory's anchors; a chain's id, which begins with its
// key's, follows. Replicas that are given one key_file are told apart by a random id.
func (o *Options) anchorPrefix(create bool) (string, error) {
	if !o.SharedAnchors {
		return "", nil
	}
	path := filepath.Join(o.StateDir, "audit.id")
	if create {
		if err := createOnce(path, "v1-"+randomHex(8)+"\n"); err != nil {
			return "", err
		}
	}
	id, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return strings.TrimSpace(string(id)) + "/", nil
}

// anchor is a stored head.
type anchor struct {
	Head
	name      string
	authentic bool
}

// anchors returns this directory's anchors, by chain.
func (o *Options) anchors(ctx context.Context, k *key) (map[string]anchor, error) {
	if o.Anchors == nil {
		return nil, nil
	}
	prefix, err := o.anchorPrefix(false)
	if err != nil {
		return nil, err
	}
	stored, err := o.Anchors.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the audit log's anchors: %w", err)
	}
	anchors := map[string]anchor{}
	for name, data := range stored {
		chain, ours := strings.CutPrefix(name, prefix)
		if !ours && k != nil && o.Config.KeyFile == "" { // a key that lives here is no other replica's
			_, chain, _ = strings.Cut(name, "/")
			ours = strings.HasPrefix(chain, k.id)
		}
		if ours {
			if err := refuseNewer("the anchor of chain "+chain, data); err != nil {
				return nil, err
			}
			head, authentic := unwrap[Head](k, purposeHead, data)
			authentic = authentic && head.Chain == chain
			head.Chain = chain
			anchors[chain] = anchor{head, name, authentic}
		}
	}
	return anchors, nil
}

// Heads is the file that [ExportHeads] is written to, as JSON.
type Heads struct {
	Version  int       `json:"version"`
	Exported time.Time `json:"exported"`
	Heads    []Head    `json:"heads"`
}

// ExportHeads returns how far each chain has come, to be kept where the gateway's user cannot write.
func ExportHeads(ctx context.Context, o Options) (Heads, error) {
	export := Heads{Version: 1, Exported: time.Now().UTC(), Heads: []Head{}}
	segments, _, err := listSegments(Dir(o.StateDir))
	if err != nil {
		return export, err
	}
	k, err := readKey(keyPath(o.StateDir, &o.Config))
	if err != nil {
		if len(segments) == 0 && errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		return export, err
	}
	anchors, err := o.anchors(ctx, k)
	if err != nil {
		return export, err
	}
	heads := map[string]Head{}
	for chain, a := range anchors {
		if a.authentic {
			heads[chain] = a.Head
		}
	}
	for chain, files := range byChain(segments) {
		for _, s := range slices.Backward(files) {
			if heads[chain].Final {
				break
			}
			if end, ok := s.lastPosition(k); ok {
				if end.seq > heads[chain].Seq {
					syncPath(s.path) // or a power cut could take what the head vouches for
					heads[chain] = end.head(false)
				}
				break
			}
		}
	}
	for _, chain := range slices.Sorted(maps.Keys(heads)) {
		export.Heads = append(export.Heads, heads[chain])
	}
	return export, nil
}

// ParseHeads reads the JSON form of [Heads].
func ParseHeads(data []byte) ([]Head, error) {
	var export Heads
	if err := json.Unmarshal(data, &export); err != nil {
		return nil, fmt.Errorf("not a file of exported heads, which is JSON in UTF-8 with no byte order mark: %w", err)
	}
	if export.Version != 1 {
		return nil, fmt.Errorf("the file of heads has version %d, and this release reads version 1", export.Version)
	}
	for i, h := range export.Heads {
		if len(h.Chain) != chainIDLen || h.Seq == 0 || len(h.MAC) != len(digest{}) || h.Time.IsZero() {
			return nil, fmt.Errorf("head %d needs a chain, seq, mac and time, as they were exported", i+1)
		}
	}
	return export.Heads, nil
}
