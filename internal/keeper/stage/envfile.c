// Files of KEY=VALUE lines. Nothing is expanded. They tend to hold secrets, and
// everyone may see why a job failed, so no message quotes them.

#include "stage.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_SIZE (1 << 20)
#define BLANKS " \t"
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static int starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static char *skip_blanks(char *text)
{
	return text + strspn(text, BLANKS);
}

// read_all takes no size from stat, since the file may be a pipe.
static char *read_all(const char *path)
{
	char *data = malloc(MAX_SIZE + 1);
	int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (!data || fd < 0)
		stage_fail(EXIT_OTHER, "cannot open envFile %s: %m", path);
	size_t size = 0;
	for (ssize_t n; (n = read(fd, data + size, MAX_SIZE + 1 - size));) {
		if (n < 0)
			stage_fail(EXIT_OTHER, "cannot read envFile %s: %m", path);
		if ((size += n) > MAX_SIZE)
			stage_fail(EXIT_OTHER, "envFile %s is larger than 1 MiB: move the data to a file that the program reads", path);
	}
	close(fd);
	if (memchr(data, 0, size))
		stage_fail(EXIT_OTHER, "envFile %s holds a NUL byte: save it as UTF-8 text", path);
	data[size] = 0;
	return data;
}

// copy_quoted copies the value that starts with a quote at in, and returns what is wrong with it, or NULL.
static const char *copy_quoted(char *out, char *in)
{
	char quote = *in++;
	for (; *in != quote; *out++ = *in++) {
		if (!*in)
			return "its quote is not closed: keep a value on one line";
		if (quote == '"' && in[0] == '\\' && in[1] && strchr("\"\\$`", in[1]))
			in++;
	}
	in = skip_blanks(in + 1);
	*out = 0;
	return *in && *in != '#' ? "text follows the closing quote: quote the whole value" : NULL;
}

// trim_bare cuts a comment, which needs a blank before it, and the blanks at the end.
static void trim_bare(char *value)
{
	char *end = value;
	for (char *c = value; *c && !(*c == '#' && c > end); c++)
		if (!strchr(BLANKS, *c))
			end = c + 1;
	*end = 0;
}

// parse rewrites line as KEY=VALUE, and returns what is wrong with it, or NULL.
static const char *parse(char *line)
{
	size_t length = strspn(line, LETTERS DIGITS);
	char *equals = skip_blanks(line + length);
	if (!length || strchr(DIGITS, *line) || *equals != '=')
		return "it is not KEY=VALUE: a key has letters, digits and '_', and no digit first";
	char *value = skip_blanks(equals + 1), *out = line + length;
	if (*value == '"' || *value == '\'') {
		*out = '=';
		return copy_quoted(out + 1, value);
	}
	trim_bare(equals + 1);
	value = skip_blanks(equals + 1);
	*out = '=';
	memmove(out + 1, value, strlen(value) + 1);
	return NULL;
}

static void set(struct stage_list *env, char *variable)
{
	size_t length = strcspn(variable, "=") + 1;
	for (size_t i = 0; i < env->count; i++) {
		if (strncmp(env->items[i], variable, length) == 0) {
			if (!starts_with(variable, "MUSTER_"))
				env->items[i] = variable;
			return;
		}
	}
	stage_add(env, variable);
}

void stage_read_env_file(const char *path, struct stage_list *env)
{
	char *rest = read_all(path);
	if (starts_with(rest, BYTE_ORDER_MARK))
		rest += strlen(BYTE_ORDER_MARK);
	int number = 1;
	for (char *line; (line = strsep(&rest, "\n")); number++) {
		size_t length = strlen(line);
		if (length && line[length - 1] == '\r')
			line[length - 1] = 0;
		line = skip_blanks(line);
		if (!*line || *line == '#')
			continue;
		if (starts_with(line, "export ") || starts_with(line, "export\t"))
			line = skip_blanks(line + strlen("export"));
		const char *fault = parse(line);
		if (fault)
			stage_fail(EXIT_OTHER, "envFile %s, line %d: %s", path, number, fault);
		set(env, line);
	}
}
