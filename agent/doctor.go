package agent

import (
	"context"

	"github.com/muster/muster/internal/wire"
)

func (a *agent) checkup(context.Context) wire.Checkup { return wire.Checkup{} }
