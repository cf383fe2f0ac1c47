package audit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"vanzik.dev/mcp-gateway/schema"
)

// sweepEvery is how often retention runs, over all processes, while little is written.
const sweepEvery = 10 * time.Minute

// ledger is the signed record of what retention removed, by which [Verify] tells that from deletion.
// It is written before the files go.
type ledger struct {
	// Floors holds the last removed entry of each chain that still has a file or an anchor.
	Floors map[string]Head `json:"floors"`
	// Horizon is the latest entry of all the chains that are gone and forgotten.
	Horizon time.Time `json:"horizon"`
}

const ledgerName = "retired.json"

func readLedger(dir string, k *key) (l ledger, authentic bool, err error) {
	data, err := os.ReadFile(filepath.Join(dir, ledgerName))
	if err == nil {
		if err = refuseNewer(ledgerName, data); err == nil {
			l, authentic = unwrap[ledger](k, purposeLedger, data)
		}
	} else if errors.Is(err, fs.ErrNotExist) {
		authentic, err = true, nil
	}
	if !authentic || l.Floors == nil {
		l = ledger{Floors: map[string]Head{}}
	}
	return l, authentic, err
}

func (l *ledger) save(dir string, k *key) error {
	return publish(filepath.Join(dir, ledgerName), append(wrap(k, purposeLedger, *l), '\n'), os.Rename)
}

// retentionLock is held exclusively to remove files, and shared to verify them.
// Its modification time says when retention last ran.
func retentionLock(stateDir string) *flock.Flock {
	return flock.New(filepath.Join(stateDir, "audit.lock"), flock.SetPermissions(0o600))
}

// sweep applies retention if it is due. A process that wrote nothing never does.
func (k *keeper) sweep() error {
	w := &k.log.writer
	k.log.writeMu.Lock()
	signer := w.sealer.key
	k.unswept, w.written = k.unswept+w.written, 0
	k.sweepDue = k.sweepDue || len(w.rotated) > 0
	k.log.writeMu.Unlock()
	if signer == nil {
		return nil
	}
	config, lock, now := k.log.config.Load(), retentionLock(k.options.StateDir), time.Now()
	if info, err := os.Stat(lock.Path()); err == nil && !k.sweepDue && k.unswept < int64(config.MaxBytes)/256 &&
		now.Sub(info.ModTime()).Abs() < min(sweepEvery, config.Retention/10) {
		return nil
	}
	locked, err := lock.TryLock()
	if k.sweepDue = err == nil && !locked; !locked {
		if errors.Is(err, fs.ErrNotExist) { // the state directory is gone
			return nil
		}
		return err
	}
	defer lock.Close()
	ctx, cancel := context.WithTimeout(context.Background(), anchorTimeout)
	defer cancel()
	k.unswept = 0
	s := sweeper{options: &k.options, config: config, key: newKey(signer.secret), dir: Dir(k.options.StateDir), expiry: now.Add(-config.Retention)}
	err = errors.Join(os.Chtimes(lock.Path(), now, now), s.run(ctx))
	if s.files > 0 {
		k.log.Event(Event{Type: TypeRetention, Fields: map[string]string{
			"files": strconv.Itoa(s.files), "bytes": strconv.FormatInt(s.bytes, 10),
		}})
	}
	return err
}

// sweeper is one run of retention.
type sweeper struct {
	options *Options
	config  *schema.Audit
	key     *key
	dir     string
	expiry  time.Time
	ledger  ledger

	files int
	bytes int64
}

func (s *sweeper) run(ctx context.Context) error {
	segments, err := listSettled(s.dir, nil)
	if err != nil {
		return err
	}
	if s.ledger, _, err = readLedger(s.dir, s.key); err != nil {
		return err
	}
	doomed := s.choose(withStats(segments))
	if len(doomed) > 0 {
		if err := s.ledger.save(s.dir, s.key); err != nil {
			return fmt.Errorf("recording the removal of old audit files: %w", err)
		}
	}
	for _, file := range doomed {
		if removeErr := os.Remove(file.path); removeErr != nil {
			err = errors.Join(err, removeErr)
			continue
		}
		s.files, s.bytes = s.files+1, s.bytes+file.size
	}
	return errors.Join(err, s.forget(ctx))
}

// choose returns the files to remove, oldest first, and raises the floors over them.
func (s *sweeper) choose(segments []segment) (doomed []segment) {
	var total int64
	for _, file := range segments {
		total += file.size
	}
	chains := byChain(segments)
	slices.SortStableFunc(segments, func(a, b segment) int { return a.modified.Compare(b.modified) })
	kept := map[string]bool{}
	for _, oldest := range segments {
		over := total > int64(s.config.MaxBytes)
		if !over && oldest.modified.After(s.expiry) {
			break
		}
		if kept[oldest.chain] {
			continue
		}
		// A chain is only ever shortened from its start, whatever the files' times say.
		file := chains[oldest.chain][0]
		if !s.retire(file, over) {
			kept[file.chain] = true
			continue
		}
		chains[file.chain] = chains[file.chain][1:]
		doomed, total = append(doomed, file), total-file.size
	}
	return doomed
}

// retire reports whether a file may go. Its age is that of its last entry, which cannot be forged.
func (s *sweeper) retire(file segment, over bool) bool {
	if file.mayGrow() {
		return false
	}
	end, ok := file.lastPosition(s.key)
	if !ok { // empty, damaged or another key's: no floor is raised, so verify still misses what it held
		return over || file.blank() || !strings.HasPrefix(file.chain, s.key.id)
	}
	if !over && end.at.time().After(s.expiry) {
		return false
	}
	if end.seq > s.ledger.Floors[file.chain].Seq {
		s.ledger.Floors[file.chain] = end.head(false)
	}
	return true
}

// forget drops the anchors and floors of chains that have no files left. The anchor of a
// chain that someone else deleted stays, as evidence, for as long as its files would have.
func (s *sweeper) forget(ctx context.Context) error {
	anchors, err := s.options.anchors(ctx, s.key)
	if err != nil {
		return err
	}
	segments, _, err := listSegments(s.dir)
	if err != nil {
		return err
	}
	chains, floors, horizon := byChain(segments), s.ledger.Floors, s.ledger.Horizon
	for chain, a := range anchors {
		if chains[chain] != nil || a.authentic && a.Seq > floors[chain].Seq && a.Time.After(s.expiry) ||
			!a.authentic && (a.Time.After(s.expiry) || strings.HasPrefix(chain, s.key.id)) {
			continue
		}
		if err = s.options.Anchors.Delete(ctx, a.name); err != nil {
			break
		}
		if delete(anchors, chain); a.authentic {
			s.ledger.Horizon = later(s.ledger.Horizon, a.Time)
		}
	}
	before := len(floors)
	maps.DeleteFunc(floors, func(chain string, floor Head) bool {
		if _, anchored := anchors[chain]; anchored || chains[chain] != nil {
			return false
		}
		s.ledger.Horizon = later(s.ledger.Horizon, floor.Time)
		return true
	})
	if len(floors) == before && horizon.Equal(s.ledger.Horizon) {
		return err
	}
	return errors.Join(err, s.ledger.save(s.dir, s.key))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
