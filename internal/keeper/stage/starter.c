// The starter: a process of one thread and little memory, which forks a start stage for each of the keeper's requests.

#include "stage.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// These are in linux/sched.h only from Linux 5.7 on.
#ifndef CLONE_INTO_CGROUP
#define CLONE_INTO_CGROUP 0x200000000ULL
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif

// The starter's own descriptors lie where a stage will want its own, so that those of a request come above.
#define KEEPER_FD STATUS_FD
#define OWN_NAMESPACE_FD PEER_FD

static char *title;

void stage_be_called(const char *name)
{
	prctl(PR_SET_NAME, name);
	strncpy(title, name, sizeof STARTER_NAME - 1);
}

// Ignored and blocked signals survive exec, and the keeper's are not a task's business.
static void reset_signals(void)
{
	// glibc refuses to touch its own two signals, one of which posix_spawn leaves
	// ignored. To the kernel an action of all zeros is the default, in any layout.
	static const unsigned long zeros[8];
	for (int sig = 1; sig < NSIG; sig++)
		syscall(SYS_rt_sigaction, sig, zeros, NULL, NSIG / 8);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

// receive returns the request's plan, and exits once the keeper has gone.
static char *receive(struct stage_request *request, int *fds, size_t *count)
{
	union {
		char bytes[CMSG_SPACE(MAX_FDS * sizeof(int))];
		struct cmsghdr header;
	} control;
	struct msghdr message = {
		.msg_iov = &(struct iovec){request, sizeof *request},
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof control,
	};
	if (recvmsg(KEEPER_FD, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof *request || !CMSG_FIRSTHDR(&message) || message.msg_flags & MSG_CTRUNC)
		_exit(0);
	*count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
	memcpy(fds, CMSG_DATA(&control.header), *count * sizeof(int));
	char *plan = malloc(request->size + 1);
	for (ssize_t got = 0, n; plan && got < request->size; got += n)
		if ((n = read(KEEPER_FD, plan + got, request->size - got)) <= 0)
			_exit(0);
	if (!plan)
		_exit(EXIT_OTHER);
	plan[request->size] = 0;
	return plan;
}

// fork_for_keeper makes a child of the keeper, so that no process has to pass signals or the exit on.
static pid_t fork_for_keeper(const struct stage_request *request, const int *fds)
{
	uint64_t flags = CLONE_PARENT | (request->is_init ? CLONE_NEWPID : 0);
	if (request->namespace && syscall(SYS_setns, fds[request->namespace], CLONE_NEWPID))
		return -errno;
	pid_t pid;
	if (request->cgroup) {
		uint64_t args[11] = {flags | CLONE_INTO_CGROUP, [10] = fds[request->cgroup]}; // struct clone_args
		pid = syscall(SYS_clone3, args, sizeof args);
	} else {
		pid = syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0);
	}
	return pid < 0 ? -errno : pid;
}

__attribute__((noreturn)) static void serve(void)
{
	for (;;) {
		struct stage_request request;
		int fds[MAX_FDS];
		size_t count;
		char *plan = receive(&request, fds, &count);
		pid_t pid = fork_for_keeper(&request, fds);
		if (pid == 0)
			stage_run(&request, fds, plan);
		// The keeper waits for the end of some of these.
		for (size_t i = 0; i < count; i++)
			close(fds[i]);
		if (write(KEEPER_FD, &pid, sizeof pid) != sizeof pid || (request.namespace && syscall(SYS_setns, OWN_NAMESPACE_FD, CLONE_NEWPID)))
			_exit(0);
		// The next stage gets a copy of this memory, and may be another user's.
		explicit_bzero(plan, request.size);
		free(plan);
	}
}

// glibc passes constructors the arguments of main.
__attribute__((constructor)) static void starter(int argc, char **argv, char **envp)
{
	struct stat keeper;
	if (argc != 1 || envp[0] || strcmp(argv[0], STARTER_NAME) || fstat(KEEPER_FD, &keeper) || !S_ISSOCK(keeper.st_mode))
		return;
	title = argv[0];
	stage_be_called(STARTER_NAME);
	reset_signals();
	// It may be refused without privilege, and tasks run well enough without it.
	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
	// A kernel without namespaces leaves the placeholder that the keeper has put there.
	int own = open("/proc/self/ns/pid", O_RDONLY);
	if (own >= 0) {
		dup2(own, OWN_NAMESPACE_FD);
		close(own);
	}
	serve();
}
