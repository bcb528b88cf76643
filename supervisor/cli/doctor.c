/* boardmux doctor: finds set-up problems, and prints each with its fix. */
#include "supervisor/cli/doctor.h"

#include "config/adapter.h"
#include "config/search.h"
#include "supervisor/cli/review.h"
#include "supervisor/cli/terminal.h"
#include "supervisor/cli/trial.h"

/* The supervisor comes first, since the rest depends on whose boards these are. */
static const struct examination {
	const char *area;
	void (*run)(struct doctor *doctor, json_t *findings);
} examinations[] = {
	{ "supervisor", doctor_supervisor }, { "installation", doctor_installation },
	{ "ports", doctor_ports },           { "ports", doctor_rivals },
	{ "network", doctor_network },       { "commands", doctor_commands },
	{ "sandbox", doctor_sandbox },
};

static void release_doctor(struct doctor *doctor)
{
	release_instance(&doctor->instance);
	release_config(&doctor->config);
	release_json(&doctor->adapters);
	release_json(&doctor->layers);
}

static void report_config(const struct config *config, json_t *findings)
{
	finding_add(findings, FINE, NULL, "%s is valid: %zu device%s", config_title(config->path),
		    config->device_count, config->device_count == 1 ? "" : "s");
	size_t index;
	json_t *warning;
	json_array_foreach(config->warnings, index, warning)
		finding_add(findings, PROBLEM, "Correct that key, or remove it.", "%s",
			    json_string_value(warning));
}

/* Returns false if it is broken. To have none is no fault. */
static bool load_config(struct doctor *doctor, json_t *findings)
{
	OWNED(config_search) struct config_search search;
	config_search_init(&search, doctor->options->config);
	const struct config_location *location = config_search_find(&search);
	struct error err;
	struct config *config = review_load(location, doctor->options, &err);
	doctor->config = config ?: config_empty();
	if (config)
		report_config(config, findings);
	else if (location)
		finding_add(findings, PROBLEM, err.hint, "%s", err.message);
	else
		finding_add(findings, NOTE, "Run `boardmux init` in your project.", "%s",
			    err.message);
	return config || !location;
}

static void label_from(json_t *findings, size_t first, const char *area)
{
	for (size_t i = first; i < json_array_size(findings); i++)
		set_text(json_array_get(findings, i), "area", area);
}

static void print_finding(const json_t *finding)
{
	static const enum style styles[] = { [FINE] = GOOD, [NOTE] = WARNING, [PROBLEM] = BAD };
	terminal_print(stdout, styles[finding_level(finding)], "  %-9s",
		       get_text(finding, "level"));
	terminal_print(stdout, PLAIN, "%s\n", get_text(finding, "message"));
	if (get_text(finding, "fix"))
		terminal_print(stdout, finding_level(finding) == PROBLEM ? BOLD : FAINT,
			       "%11sfix: %s\n", "", get_text(finding, "fix"));
}

static void print_report(const json_t *findings, size_t problems)
{
	const char *area = NULL;
	size_t index;
	json_t *finding;
	json_array_foreach(findings, index, finding) {
		if (!same_text(area, get_text(finding, "area")))
			terminal_print(stdout, BOLD, "%s\n", get_text(finding, "area"));
		area = get_text(finding, "area");
		print_finding(finding);
	}
	if (problems)
		terminal_print(stdout, BAD, "\n%zu problem%s found.\n", problems,
			       problems == 1 ? "" : "s");
	else
		terminal_print(stdout, GOOD, "\nNo problems found.\n");
}

int doctor_main(const struct options *options)
{
	OWNED(doctor) struct doctor doctor = { .options = options,
					       .adapters = adapters_attached(),
					       .layers = trial_layers() };
	instance_locate(&doctor.instance, options);
	OWNED(json) json_t *findings = json_array();
	bool is_broken = !load_config(&doctor, findings);
	label_from(findings, 0, "config");
	for (size_t i = 0; i < COUNT(examinations); i++) {
		size_t first = json_array_size(findings);
		examinations[i].run(&doctor, findings);
		label_from(findings, first, examinations[i].area);
	}

	size_t problems = findings_count(findings, PROBLEM);
	OWNED(json) json_t *report = json_pack(
		"{sb sI sO so}", "ok", !problems, "problems", (json_int_t)problems, "findings",
		findings, "sandbox", json_incref(doctor.layers) ?: json_array());
	set_text(report, "config_path", doctor.instance.config);
	if (options->json)
		terminal_print_json(TAKE(report));
	else
		print_report(findings, problems);
	return is_broken ? EXIT_USAGE : problems ? EXIT_FAILED : EXIT_OK;
}
