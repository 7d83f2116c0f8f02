#include "backends/rows/vm/boot/elf.h"

#include <elf.h>
#include <string.h>

#include "base/mem.h"
#include "base/reader.h"

enum { XEN_PHYS32_ENTRY = 18, NEEDS_MAX = 256 };

static struct reader slice(struct reader file, uint64_t at, uint64_t size)
{
	reader_take(&file, at);
	const uint8_t *start = reader_take(&file, size);

	return (struct reader){ .at = start, .left = start ? size : 0, .bad = !start };
}

static bool take(struct reader *r, void *out, size_t size)
{
	const uint8_t *bytes = reader_take(r, size);

	if (bytes)
		memcpy(out, bytes, size);
	return bytes;
}

static struct reader segments(struct reader file)
{
	struct reader start = file;
	Elf64_Ehdr head;

	if (!take(&start, &head, sizeof head) || memcmp(head.e_ident, ELFMAG, SELFMAG) != 0 ||
	    head.e_ident[EI_CLASS] != ELFCLASS64)
		return (struct reader){ .bad = true };
	return slice(file, head.e_phoff, head.e_phnum * sizeof(Elf64_Phdr));
}

/* The bytes from an address to the end of its segment. */
static struct reader loaded_at(struct reader file, uint64_t address)
{
	Elf64_Phdr p;

	for (struct reader all = segments(file); take(&all, &p, sizeof p);)
		if (p.p_type == PT_LOAD && address >= p.p_vaddr && address - p.p_vaddr < p.p_filesz)
			return slice(slice(file, p.p_offset, p.p_filesz), address - p.p_vaddr,
				     p.p_filesz - (address - p.p_vaddr));
	return (struct reader){ .bad = true };
}

static void add_text(struct reader table, uint64_t at, struct strv *out)
{
	reader_take(&table, at);
	if (table.bad || !table.left || out->count >= NEEDS_MAX)
		return;
	AUTO_FREE char *text =
		xstrndup((const char *)table.at, table.left < 4096 ? table.left : 4096);

	strv_split(out, text, ":");
}

static void read_dynamic(struct reader file, struct reader entries, struct strv *needs,
			 struct strv *paths)
{
	struct reader texts = { .bad = true };
	Elf64_Dyn d;

	for (struct reader all = entries;
	     texts.bad && take(&all, &d, sizeof d) && d.d_tag != DT_NULL;)
		if (d.d_tag == DT_STRTAB)
			texts = loaded_at(file, d.d_un.d_ptr);
	while (take(&entries, &d, sizeof d) && d.d_tag != DT_NULL)
		if (d.d_tag == DT_NEEDED || d.d_tag == DT_RUNPATH || d.d_tag == DT_RPATH)
			add_text(texts, d.d_un.d_val, d.d_tag == DT_NEEDED ? needs : paths);
}

void elf_needs(const void *bytes, size_t size, struct strv *needs, struct strv *paths)
{
	struct reader file = { .at = bytes, .left = size };
	Elf64_Phdr p;

	for (struct reader all = segments(file); take(&all, &p, sizeof p);) {
		if (p.p_type == PT_INTERP)
			add_text(slice(file, p.p_offset, p.p_filesz), 0, needs);
		if (p.p_type == PT_DYNAMIC)
			read_dynamic(file, slice(file, p.p_offset, p.p_filesz), needs, paths);
	}
}

static bool notes_have_pvh(struct reader notes)
{
	Elf64_Nhdr note;

	while (take(&notes, &note, sizeof note)) {
		const uint8_t *name = reader_take(&notes, ((size_t)note.n_namesz + 3) & ~3UL);

		if (name && note.n_type == XEN_PHYS32_ENTRY && note.n_namesz == 4 &&
		    memcmp(name, "Xen", 4) == 0)
			return true;
		reader_take(&notes, ((size_t)note.n_descsz + 3) & ~3UL);
	}
	return false;
}

bool elf_has_pvh(const void *bytes, size_t size)
{
	struct reader file = { .at = bytes, .left = size };
	Elf64_Phdr p;

	for (struct reader all = segments(file); take(&all, &p, sizeof p);)
		if (p.p_type == PT_NOTE && notes_have_pvh(slice(file, p.p_offset, p.p_filesz)))
			return true;
	return false;
}
