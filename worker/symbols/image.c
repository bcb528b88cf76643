#include "worker/symbols/image.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>

#include "proto/text.h"

#define SCOPES_MAX 8
#define NESTING_MAX 64
#define NAME_LENGTH_MAX 200
#define RUST_HASH_LENGTH 19 /* "::h" and 16 digits. */

/* The C++ ABI's demangler, from libstdc++. */
char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);

struct image {
	Elf *elf;
	Dwarf *dwarf;       /* NULL for a stripped file. */
	uint64_t code_mask; /* ARM keeps its instruction set in the lowest bit. */
};

struct symbol {
	const char *name;
	uint64_t start;
};

/* A function, then each one that is inlined into the one before. */
struct scopes {
	Dwarf_Die unit, functions[NESTING_MAX];
	size_t count;
};

struct image *image_open(int fd)
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	GElf_Ehdr header;
	if (!elf || !gelf_getehdr(elf, &header)) {
		elf_end(elf);
		return NULL;
	}
	struct image *image = xcalloc(1, sizeof(*image));
	*image = (struct image){ elf, dwarf_begin_elf(elf, DWARF_C_READ, NULL),
				 header.e_machine == EM_ARM ? ~1ULL : ~0ULL };
	return image;
}

void image_close(struct image *image)
{
	dwarf_end(image->dwarf);
	elf_end(image->elf);
	free(image);
}

static struct symbol find_symbol(const struct image *image, uint64_t address)
{
	struct symbol found = { 0 };
	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
		GElf_Shdr header;
		Elf_Data *table = gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB
					  ? elf_getdata(section, NULL)
					  : NULL;
		GElf_Sym symbol;
		for (int i = 0; table && gelf_getsym(table, i, &symbol); i++) {
			uint64_t start = symbol.st_value & image->code_mask;
			/* A weak name is mostly an alias, as each handler is of the default one. */
			if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
			    address - start < symbol.st_size &&
			    (!found.name || GELF_ST_BIND(symbol.st_info) != STB_WEAK))
				found = (struct symbol){ elf_strptr(image->elf, header.sh_link,
								    symbol.st_name),
							 start };
		}
	}
	return found;
}

/* The linker leaves functions that it discarded at address 0, where some chips have their code. */
static bool is_discarded(Dwarf_Die *function, const struct symbol *symbol)
{
	Dwarf_Addr start;
	return dwarf_lowpc(function, &start) == 0 && start == 0 &&
	       !(symbol->name && symbol->start == 0);
}

static bool descend(Dwarf_Die *parent, uint64_t address, const struct symbol *symbol,
		    struct scopes *scopes, int depth)
{
	Dwarf_Die die;
	for (int status = depth < NESTING_MAX ? dwarf_child(parent, &die) : 1; status == 0;
	     status = dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);
		bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
		if (is_function && dwarf_haspc(&die, address) > 0 && !is_discarded(&die, symbol)) {
			scopes->functions[scopes->count++] = die;
			descend(&die, address, symbol, scopes, depth + 1);
			return true;
		}
		/* Lambdas and local classes lie inside other functions. */
		bool may_hold_code =
			tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type;
		if (may_hold_code && descend(&die, address, symbol, scopes, depth + 1))
			return true;
	}
	return false;
}

/* Assembly, or the skeleton that -gsplit-dwarf leaves. */
static bool has_only_lines(Dwarf_Die *unit)
{
	return dwarf_srclang(unit) == DW_LANG_Mips_Assembler || dwarf_haschildren(unit) == 0;
}

/* Not by .debug_aranges, which clang leaves out. */
static bool find_scopes(const struct image *image, uint64_t address, const struct symbol *symbol,
			struct scopes *scopes)
{
	bool has_unit = false;
	Dwarf_Die unit;
	for (Dwarf_CU *cu = NULL; image->dwarf && dwarf_get_units(image->dwarf, cu, &cu, NULL, NULL,
								  &unit, NULL) == 0;) {
		if (dwarf_haspc(&unit, address) <= 0)
			continue;
		bool has_function = descend(&unit, address, symbol, scopes, 0);
		if (has_function || (symbol->name && has_only_lines(&unit))) {
			scopes->unit = unit;
			has_unit = true;
		}
		if (has_function)
			break;
	}
	return has_unit;
}

static json_t *short_text(const char *text)
{
	return text ? text_json_within(text, NAME_LENGTH_MAX) : json_null();
}

static json_t *readable_name(const char *name)
{
	OWNED(text) char *demangled = name && starts_with(name, "_Z")
					      ? __cxa_demangle(name, NULL, NULL, &(int){ 0 })
					      : NULL;
	size_t length = demangled ? strlen(demangled) : 0;
	if (length > RUST_HASH_LENGTH &&
	    starts_with(demangled + length - RUST_HASH_LENGTH, "::h") &&
	    strspn(demangled + length - RUST_HASH_LENGTH + 3, "0123456789abcdef") ==
		    RUST_HASH_LENGTH - 3)
		demangled[length - RUST_HASH_LENGTH] = '\0';
	return short_text(demangled ?: name);
}

static const char *attribute_text(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static int64_t attribute_number(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number = 0;
	dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
	return (int64_t)number;
}

/* A C++ function with internal linkage has its full name only in the symbol table. */
static const char *function_name(Dwarf_Die *function, const char *symbol_name)
{
	const char *linked = attribute_text(function, DW_AT_linkage_name);
	linked = linked ?: attribute_text(function, DW_AT_MIPS_linkage_name);
	linked = linked ?: symbol_name;
	if (linked && starts_with(linked, "_Z"))
		return linked;
	return attribute_text(function, DW_AT_name) ?: linked;
}

static json_t *source_path(Dwarf_Die *unit, const char *file)
{
	const char *folder = file && file[0] != '/' ? attribute_text(unit, DW_AT_comp_dir) : NULL;
	OWNED(text) char *path =
		folder && folder[0] == '/' ? xasprintf("%s/%s", folder, file) : NULL;
	file = path ?: file;
	size_t length = file ? strlen(file) : 0;
	size_t kept = file ? text_tail_within(file, length, 2 * NAME_LENGTH_MAX) : 0;
	return file ? text_json(file + length - kept, kept) : json_null();
}

static const char *call_file(Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Files *files;
	if (dwarf_getsrcfiles(unit, &files, NULL) != 0)
		return NULL;
	return dwarf_filesrc(files, attribute_number(inlined, DW_AT_call_file), NULL, NULL);
}

static json_t *add_frame(json_t *frames, const char *address, const char *name, json_t *file,
			 int line)
{
	json_t *frame =
		json_pack("{ss so so so}", "address", address, "function", readable_name(name),
			  "file", file, "line", line > 0 ? json_integer(line) : json_null());
	json_array_append_new(frames, frame);
	return frame;
}

void image_add_frames(struct image *image, const char *address, bool is_return, json_t *frames)
{
	uint64_t place = strtoull(address, NULL, 16) & image->code_mask;
	struct symbol symbol = find_symbol(image, place);
	/* A return address may belong to the next line, or after a noreturn to no function. */
	if (is_return && !(symbol.name && symbol.start == place))
		symbol = find_symbol(image, --place);

	struct scopes scopes = { 0 };
	Dwarf_Line *row = find_scopes(image, place, &symbol, &scopes)
				  ? dwarf_getsrc_die(&scopes.unit, place)
				  : NULL;
	const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
	int line = 0;
	if (row)
		dwarf_lineno(row, &line);
	if (!scopes.count)
		add_frame(frames, address, symbol.name, source_path(&scopes.unit, file), line);

	for (size_t level = scopes.count; level--;) {
		Dwarf_Die *function = &scopes.functions[level];
		if (!level || scopes.count - level < SCOPES_MAX) {
			json_t *frame =
				add_frame(frames, address,
					  function_name(function, level ? NULL : symbol.name),
					  source_path(&scopes.unit, file), line);
			if (level)
				set_flag(frame, "inlined", true);
		}
		file = level ? call_file(&scopes.unit, function) : NULL;
		line = (int)attribute_number(function, DW_AT_call_line);
	}
}
