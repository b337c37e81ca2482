package chaos

import (
	"slices"

	"github.com/muster/muster/api"
)

func (d *dossier) validRequestsAreAccepted(complain complain) {
	for _, s := range d.Submissions {
		if s.Answer == refused {
			complain("%s was refused through %s: %s", s.Name, s.Via, s.Error)
		}
	}
}

func (d *dossier) acknowledgedJobsExist(complain complain) {
	exists := func(name string, id api.JobID) bool {
		return slices.ContainsFunc(d.jobs[name], func(j job) bool { return j.ID == id })
	}
	for _, s := range d.Submissions {
		if s.Answer == acknowledged && !exists(s.Name, s.ID) {
			complain("%s was acknowledged as job %d, which the pool does not have", s.Name, s.ID)
		}
	}
	for _, a := range d.Attempts {
		if !exists(a.Name, a.Job) {
			complain("%s ran, and the pool does not have its job", a)
		}
	}
}

func (d *dossier) jobsFinish(complain complain) {
	for _, j := range d.Jobs {
		if s := j.Status; !s.State.Ended() {
			complain("job %d (%s) is still %s on %v: %s %s", j.ID, j.Name, s.State, s.Nodes, s.Reason, s.Message)
		} else if want := d.submission[j.Name].Tasks; s.Counts.Ended() != want || len(j.latest()) != want {
			complain("job %d (%s) of %d tasks is %s, with %d listed and the counts %+v", j.ID, j.Name, want, s.State, len(j.latest()), s.Counts)
		}
	}
}

func (d *dossier) submissionsMakeOneJob(complain complain) {
	for _, j := range d.Jobs {
		if first := d.jobs[j.Name][0]; first.ID != j.ID {
			complain("%s made the jobs %d and %d", j.Name, first.ID, j.ID)
		}
	}
}

func (d *dossier) idsAreGivenOnce(complain complain) {
	owner := map[api.JobID]string{}
	claim := func(id api.JobID, name string) {
		if other, taken := owner[id]; taken && other != name {
			complain("%s and %s both had the id %d", other, name, id)
		}
		owner[id] = name
	}
	for _, s := range d.Submissions {
		if s.Answer == acknowledged {
			claim(s.ID, s.Name)
		}
	}
	for _, a := range d.Attempts {
		claim(a.Job, a.Name)
	}
	for _, j := range d.Jobs {
		claim(j.ID, j.Name)
	}
}

func (d *dossier) cancelsHold(complain complain) {
	for _, j := range d.Jobs {
		s, cancelled := d.submission[j.Name], j.Status.State == api.Cancelled
		switch {
		case !j.Status.State.Ended():
		case s.Cancel != nil && s.Cancel.Answer == acknowledged && !cancelled:
			complain("job %d (%s) is %s, though its cancel was acknowledged", j.ID, j.Name, j.Status.State)
		case cancelled && !s.mayBeCancelled() && (s.After == "" || d.succeeded(s.After)):
			complain("job %d (%s) is cancelled for no cause: %s", j.ID, j.Name, j.Status.Message)
		}
	}
}

func (d *dossier) dependantsWait(complain complain) {
	for _, a := range d.Attempts {
		after := d.submission[a.Name].After
		if after == "" {
			continue
		}
		if !d.succeeded(after) {
			complain("%s ran, though %s did not succeed", a, after)
			continue
		}
		for index := range d.submission[after].Tasks {
			if !slices.ContainsFunc(d.runs[taskName{after, index}], func(b attempt) bool { return b.succeeded() && b.Ended < a.Started }) {
				complain("%s started before task %d of %s had ended well", a, index, after)
			}
		}
	}
}
