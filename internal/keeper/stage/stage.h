#ifndef MUSTER_STAGE_H
#define MUSTER_STAGE_H

#include <stddef.h>
#include <stdint.h>

// The starter runs only under this name, with no arguments, no environment and a socket.
#define STARTER_NAME "muster-starter"

#define STATUS_FD 3
// An init has the keeper's pidfd here, and the first process of its task the other end of its STATUS_FD.
#define PEER_FD 4

#define MAX_FDS 32

// A request comes with descriptors, of which the first are the stage's own from 0 to STATUS_FD. Its plan follows.
// The answer is a pid_t, or else an errno below 0.
struct stage_request {
	uint32_t size;
	// Each of these is a place among the descriptors, or 0 for none. joins is the first of one for each TAG_JOIN.
	uint8_t peer, cgroup, namespace, joins;
	uint8_t is_init, has_terminal;
};

#define EXIT_OTHER 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

// A plan is a series of entries: a tag, a text, and a NUL. A list repeats its tag.
enum tag {
	TAG_JOIN = 1,
	TAG_ARG,
	TAG_ENV,
	TAG_ENV_FILE,
	TAG_DIR,
	TAG_UMASK,
	TAG_OOM_SCORE,
	TAG_OUTPUT,
	TAG_TRUNCATE,
	TAG_CPU,
	TAG_UID,
	TAG_GID,
	TAG_GROUP,
	TAG_HOLD,
	TAG_IDLE,
	TAG_HELPER,
	TAG_INIT,
	TAG_COUNT
};

// A list's items end with NULL, as exec wants them. It has none until the first is added.
struct stage_list {
	char **items;
	size_t count, room;
};

void stage_add(struct stage_list *list, char *item);

// stage_fail tells the keeper why the program was not started, and exits.
__attribute__((noreturn, format(printf, 2, 3))) void stage_fail(int code, const char *format, ...);

// stage_run makes a child of the starter what the plan says.
__attribute__((noreturn)) void stage_run(const struct stage_request *request, const int *fds, char *plan);

// stage_be_called renames the process for ps. The name is no longer than the starter's.
void stage_be_called(const char *name);

int stage_write_file(const char *path, const char *value);

// stage_be_init has the namespaces built by the helper of that name, and holds them until the keeper ends.
__attribute__((noreturn)) void stage_be_init(const char *helper_name);

// stage_await_namespaces opens those of the init with that pid, as root. From then on no exec gives privileges.
void stage_await_namespaces(const char *init);

// stage_enter_namespaces follows, as the user, and drops the capabilities that it took.
void stage_enter_namespaces(void);

// stage_read_env_file sets in env the variables of the file at path.
void stage_read_env_file(const char *path, struct stage_list *env);

#endif
