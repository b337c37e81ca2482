// Package resident has a long-lived process give up the memory that only its start, or a past burst of work, has needed.
package resident

/*
#define _GNU_SOURCE
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

// The first object is the program. What it cannot write is the same in the file, and comes back from there on demand.
static int unmap_constant(struct dl_phdr_info *program, size_t size, void *unused)
{
	uintptr_t page = getpagesize();
	for (const ElfW(Phdr) *s = program->dlpi_phdr; s < program->dlpi_phdr + program->dlpi_phnum; s++) {
		uintptr_t at = program->dlpi_addr + s->p_vaddr, from = (at + page - 1) & -page, to = (at + s->p_memsz) & -page;
		if (s->p_type == PT_LOAD && !(s->p_flags & PF_W) && from < to)
			madvise((void *)from, to - from, MADV_DONTNEED);
	}
	return 1;
}

static void unmap_program(void) { dl_iterate_phdr(unmap_constant, NULL); }
*/
import "C"

import (
	"runtime/debug"
	"time"
)

// Rest is how long a process waits, after a start or a burst of work, before it calls [Shed].
const Rest = 2 * time.Second

// Shed returns the free heap to the kernel, and unmaps the binary's pages. Most of those hold the
// initialisation of libraries, which never runs again; to map the others back takes about a millisecond.
func Shed() {
	debug.FreeOSMemory()
	C.unmap_program()
}
