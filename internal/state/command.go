package state

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"github.com/muster/muster/api"
)

// Format is the highest format level that this package reads. An entry or a
// snapshot is written at the lowest level that can hold it, so that an earlier release can read all that it could have written.
const Format = 1

// Command is one change of the state. It takes effect whole, or returns an
// error and has none. What a command does is fixed for good: a changed effect is a new command.
type Command interface {
	apply(*State) error
}

// commands lists what each format level adds. A command's number in the log is
// its place in the whole list, so add only at the end. A released level takes no more.
var commands = [Format][]func() Command{{
	kind[Submit], kind[Update], kind[Hold], kind[Pause], kind[Cancel], kind[Retry], kind[Delete],
	kind[Start], kind[Began], kind[End], kind[Evict],
	kind[RegisterNode], kind[MarkSilent], kind[DrainNode], kind[LabelNode], kind[RemoveNode],
	kind[Policy], kind[Receipt], kind[MarkStuck], kind[NewEpoch],
	kind[SetQueue], kind[CloseQueue], kind[DeleteQueue], kind[Promise], kind[Claim], kind[StartGang], kind[Reservation], kind[DeleteReservation],
	kind[Balancer], kind[DeleteBalancer], kind[SetService], kind[ScaleService], kind[DeleteService], kind[SettleService],
	kind[AddReplica], kind[StopReplica], kind[RankReplica], kind[ReplicaUp], kind[Want], kind[Resize],
	kind[SetWorkflow], kind[SteerWorkflow], kind[DeleteWorkflows], kind[Tell], kind[AddInstances], kind[BeginInstance], kind[MarkInstance], kind[MarkLate],
	kind[StartStep], kind[MarkStep], kind[PassOver], kind[PruneInstances], kind[Record],
	kind[Requeue], kind[Document], kind[DeleteDocument], kind[OpenLane], kind[CloseLane],
}}

func kind[C any, P interface {
	*C
	Command
}]() Command {
	return P(new(C))
}

// Apply carries out a command at a time. The state's time never goes back,
// even if a new leader's clock is behind.
func (s *State) Apply(now Time, c Command) error {
	before, edited := s.Now, len(s.changes.Jobs)
	s.Now = max(before, now)
	err := c.apply(s)
	if err != nil {
		s.Now = before
		return err
	}
	s.changes.To++
	s.noteStartable(s.changes.Jobs[edited:])
	if s.Level < Format {
		s.Level = max(s.Level, LevelOf(c))
	}
	return nil
}

// Batch is one log entry: commands that the leader has seen succeed, in order, at one time.
type Batch struct {
	Now      Time
	Commands []Command
}

// ApplyBatch applies every command. An error means that this state differs from the leader's.
func (s *State) ApplyBatch(b Batch) error {
	for _, c := range b.Commands {
		if err := s.Apply(b.Now, c); err != nil {
			return fmt.Errorf("the logged command %T does not fit the state: %w", c, err)
		}
	}
	return nil
}

type loggedBatch[Body any] struct {
	Format   int                   `cbor:"1,keyasint"`
	Now      Time                  `cbor:"2,keyasint"`
	Commands []loggedCommand[Body] `cbor:"3,keyasint"`
}

type loggedCommand[Body any] struct {
	_    struct{} `cbor:",toarray"`
	Kind int
	Body Body
}

// Encode writes the batch as a log entry.
func (b Batch) Encode() ([]byte, error) {
	logged := loggedBatch[Command]{Format: 1, Now: b.Now}
	for _, c := range b.Commands {
		place, known := commandPlaces()[reflect.TypeOf(c)]
		if !known {
			return nil, fmt.Errorf("the command %T has no number in the log", c)
		}
		logged.Format = max(logged.Format, place.level)
		logged.Commands = append(logged.Commands, loggedCommand[Command]{Kind: place.number, Body: c})
	}
	return codec().enc.Marshal(logged)
}

// AsLogged returns a command as a voter would read it from the log. A leader
// applies that to its own copy: a command that was committed and could not be read back would stop every voter.
func AsLogged(c Command) (Command, error) {
	body, err := codec().enc.Marshal(c)
	if err != nil {
		return nil, err
	}
	logged := commandsByNumber()[commandPlaces()[reflect.TypeOf(c)].number]()
	if err := codec().dec.Unmarshal(body, logged); err != nil {
		return nil, api.Invalid.Errorf("the request cannot be stored: %v", err)
	}
	return logged, nil
}

type commandPlace struct{ number, level int }

var commandPlaces = sync.OnceValue(func() map[reflect.Type]commandPlace {
	places := map[reflect.Type]commandPlace{}
	for i, added := range commands {
		for _, newCommand := range added {
			places[reflect.TypeOf(newCommand())] = commandPlace{len(places), i + 1}
		}
	}
	return places
})

var commandsByNumber = sync.OnceValue(func() []func() Command { return slices.Concat(commands[:]...) })

// LevelOf is the format level that a pool needs before it may log a command.
func LevelOf(c Command) int { return commandPlaces()[reflect.TypeOf(c)].level }

// DecodeBatch reads a log entry. It refuses one that holds anything it does not know.
func DecodeBatch(data []byte) (Batch, error) {
	var logged loggedBatch[cbor.RawMessage]
	if err := codec().dec.Unmarshal(data, &logged); logged.Format > Format || err != nil {
		return Batch{}, unreadable("a log entry", logged.Format, err)
	}
	b := Batch{Now: logged.Now}
	for _, l := range logged.Commands {
		if l.Kind < 0 || l.Kind >= len(commandsByNumber()) {
			return Batch{}, unreadable("a log entry", logged.Format, fmt.Errorf("command %d is unknown", l.Kind))
		}
		c := commandsByNumber()[l.Kind]()
		if err := codec().dec.Unmarshal(l.Body, c); err != nil {
			return Batch{}, unreadable("a log entry", logged.Format, err)
		}
		b.Commands = append(b.Commands, c)
	}
	return b, nil
}

func unreadable(what string, format int, err error) error {
	if format > Format {
		return fmt.Errorf("%s has format %d, and this muster knows up to %d: upgrade it", what, format, Format)
	}
	return fmt.Errorf("%s cannot be read: %w", what, err)
}

type modes struct {
	enc cbor.EncMode
	dec cbor.DecMode
}

// codec writes equal values as equal bytes, and reads whatever it wrote: an
// entry that is committed and then cannot be read would stop every voter.
var codec = sync.OnceValue(func() modes {
	enc, errEnc := cbor.EncOptions{Sort: cbor.SortCoreDeterministic}.EncMode()
	dec, errDec := cbor.DecOptions{
		MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32,
		UTF8: cbor.UTF8DecodeInvalid, ExtraReturnErrors: cbor.ExtraDecErrorUnknownField,
	}.DecMode()
	if err := errors.Join(errEnc, errDec); err != nil {
		panic(err) // the options are constants
	}
	return modes{enc, dec}
})

// FindJob returns a job, or an error that says why there is none.
func (s *State) FindJob(id api.JobID) (*Job, error) {
	if j := s.Job(id); j != nil {
		return j, nil
	}
	if at := s.Skipped(id); at != 0 {
		return nil, api.NotFound.Errorf("job %d is unknown: the pool was restored at %s, to a state from before that id", id, at)
	}
	if id > 0 && id <= s.LastJob {
		return nil, api.NotFound.Errorf("job %d has ended and is no longer remembered", id)
	}
	return nil, api.NotFound.Errorf("job %d does not exist", id)
}

// openJob returns a job that has not ended.
func (s *State) openJob(id api.JobID) (*Job, error) {
	j, err := s.FindJob(id)
	if err == nil && j.Ended != 0 {
		return nil, api.Conflict.Errorf("job %d has already ended (%s)", id, j.State())
	}
	return j, err
}
