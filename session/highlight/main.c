/* bellglass-highlight: runs highlight.js in Duktape, in a jail that holds nothing. */
#include <duktape.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/ipc/jailed.h"
#include "base/mem.h"
#include "session/highlight/messages.h"
#include "session/highlight/spans.h"

enum { LIBRARY_MAX = 8 << 20, HEAP_MAX = 64 << 20, NICENESS = 10 };

/* Gives the HTML, or undefined for a file whose language is not known. */
static const char glue[] =
	"(function () {"
	"  var state, aliases = { mjs: 'js', cjs: 'js', tsx: 'ts', mts: 'ts', cts: 'ts',"
	"    pyi: 'py', kts: 'kotlin', kt: 'kotlin', vue: 'xml', svelte: 'xml', jsonc: 'js',"
	"    gemfile: 'rb', rakefile: 'rb', gnumakefile: 'mk', containerfile: 'docker',"
	"    envrc: 'sh', cfg: 'ini', ex: 'elixir', exs: 'elixir', proto: 'protobuf' };"
	"  return function (name, text, resume) {"
	"    var end = name === 'CMakeLists.txt' ? 'cmake' : name.toLowerCase().split('.').pop();"
	"    var language = aliases.hasOwnProperty(end) ? aliases[end] : end;"
	"    if (!hljs.getLanguage(language)) return;"
	"    var result = hljs.highlight(language, text, true, resume ? state : undefined);"
	"    state = result.top;"
	"    return result.value;"
	"  };"
	"})()";

struct highlighter {
	struct channel *client;
	duk_context *js; /* The glue's function is at the bottom of its stack. */
	size_t allocated;
};

static void *heap_resize(void *arg, void *old, size_t size)
{
	struct highlighter *h = arg;
	size_t others = h->allocated - malloc_usable_size(old);

	if (size > HEAP_MAX || others + size > HEAP_MAX)
		return NULL;
	if (!size)
		free(old);

	void *block = size ? xreallocarray(old, size, 1) : NULL;

	h->allocated = others + malloc_usable_size(block);
	return block;
}

static void *heap_take(void *arg, size_t size)
{
	return heap_resize(arg, NULL, size);
}

static void heap_give(void *arg, void *block)
{
	heap_resize(arg, block, 0);
}

/* As printable ASCII, so that a character is a byte in JavaScript too. */
static void push_ascii(duk_context *js, const char *bytes, size_t size)
{
	AUTO_FREE char *text = xcalloc(size + 1, 1);

	for (size_t i = 0; i < size; i++) {
		unsigned char c = (unsigned char)bytes[i];

		text[i] = c > '~' ? 'x' : c < ' ' && c != '\n' && c != '\t' ? ' ' : (char)c;
	}
	duk_push_string(js, text);
}

static void on_text(void *arg, struct message *m)
{
	struct highlighter *h = arg;
	const struct highlight_text *asked = m->body;
	AUTO_BUF struct buf inks = { 0 };

	duk_dup(h->js, 0);
	push_ascii(h->js, asked->name, strlen(asked->name));
	push_ascii(h->js, asked->text.data, asked->text.size);
	duk_push_boolean(h->js, asked->resume);

	bool known = duk_pcall(h->js, 3) == DUK_EXEC_SUCCESS && duk_is_string(h->js, -1);

	if (known)
		spans_to_inks(duk_get_string(h->js, -1), &inks);
	duk_pop(h->js);
	known &= inks.len == asked->text.size;
	channel_reply(h->client, m->call,
		      MESSAGE(highlight_inks, known, { buf_text(&inks), known ? inks.len : 0 }));
}

static void on_closed(UNUSED void *arg, UNUSED const struct err *why)
{
	_exit(0);
}

static int load(struct highlighter *h, const struct buf *library, struct err *e)
{
	h->js = duk_create_heap(heap_take, heap_resize, heap_give, h, NULL);
	if (!h->js)
		return err_set(e, ENOMEM, "start Duktape");
	if (duk_peval_string_noresult(
		    h->js,
		    "var self = this, console = { log: Object, warn: Object, error: Object }") ||
	    duk_peval_lstring_noresult(h->js, library->data, library->len) ||
	    duk_peval_string(h->js, glue) || duk_peval_string_noresult(h->js, "hljs.highlight"))
		return err_set(e, 0, "%s is not highlight.js 9", HIGHLIGHT_JS);
	return 0;
}

/* The client's standard descriptors are the user's terminal, with all that is typed there. */
static int leave_terminal(struct err *e)
{
	AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (null < 0 || dup2(null, fd) < 0)
			return err_set(e, errno, "open /dev/null");
	return 0;
}

int main(UNUSED int argc, char **argv)
{
	static const struct handler handlers[] = { { highlight_text_layout, on_text }, { 0 } };
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	static struct highlighter h;
	struct buf library = { 0 };
	struct err e = { 0 };

	h.client = jailed_connect(argv, &owner, &h);
	if (leave_terminal(&e) < 0)
		jailed_fail(h.client, &e);
	setpriority(PRIO_PROCESS, 0, NICENESS);
	if (file_read(AT_FDCWD, HIGHLIGHT_JS, LIBRARY_MAX, &library, &e) < 0) {
		err_wrap(&e, "install libjs-highlight.js");
		jailed_fail(h.client, &e);
	}
	jailed_enter(h.client, &(struct jail){ 0 });
	if (load(&h, &library, &e) < 0)
		jailed_fail(h.client, &e);
	buf_free(&library);
	jailed_begin(h.client);
	for (;;)
		channel_pump(h.client, -1);
}
