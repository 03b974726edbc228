// The report as one page. Whatever a kernel or a launch file names goes through `escaped`.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>

#include "audit/drawing.hpp"
#include "audit/wording.hpp"
#include "support/markup.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view head = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Stile audit</title>
<style>
:root { color-scheme: light dark; --ink: #1c2128; --soft: #59636e; --paper: #fff; --panel: #f4f6f8; --rule: #d1d9e0;
  --bad: #c4262e; --good: #17743a; --blue: #2a72c8; --orange: #e07b00; --purple: #8250a8; --grey: #aab2bb }
@media (prefers-color-scheme: dark) { :root { --ink: #e6edf3; --soft: #9aa4af; --paper: #14181d; --panel: #1e242b;
  --rule: #3a434d; --bad: #ff7b72; --good: #56c271; --blue: #58a6ff; --purple: #bc8cff; --grey: #59636e } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 64em;
  margin: 0 auto; padding: 1em 1.5em 3em; overflow-wrap: anywhere }
h2 { border-bottom: 1px solid var(--rule); margin-top: 1.6em } h3, h4 { margin: 1em 0 .3em } p { margin: .4em 0 }
code, pre, small { font-family: ui-monospace, monospace } pre { font-size: 13px; white-space: pre-wrap; margin: 0 0 .3em }
ul, ol { margin: .3em 0 }
table { border-collapse: collapse; margin: .5em 0 } th, td { text-align: left; vertical-align: top; padding: .15em 1.2em .15em 0 }
th, small, .allowed, .unchecked, .across, .down { color: var(--soft) } td:first-child { min-width: 7em }
.summary { font-size: 1.2em; font-weight: 600; white-space: pre-line } .fail { color: var(--bad) } .pass { color: var(--good) }
article { background: var(--panel); border-left: 4px solid var(--rule); padding: .1em 1em .5em; margin: 1em 0 }
.maps { display: grid; grid-template-columns: repeat(auto-fill, minmax(17em, 1fr)); gap: 1em 1.5em }
figure { margin: 0 } .map { display: grid; grid-template-columns: auto 1fr; gap: 0 .4em }
.map figcaption, .map .across { grid-column: 2 } .across, .down { display: flex; justify-content: space-between; font-size: 12px }
.down { grid-column: 1; flex-direction: column; text-align: right; white-space: nowrap }
svg { display: block; width: 100%; height: 11em; background: var(--panel); outline: 1px solid var(--rule); shape-rendering: crispEdges }
.bar svg { height: 2.5em } .border { stroke: var(--ink); vector-effect: non-scaling-stroke }
.read, .first { --shade: var(--blue) } .write, .second { --shade: var(--orange) } .both { --shade: var(--purple) }
.same { --shade: var(--grey) } .secret { --shade: var(--bad) } path { fill: var(--shade) }
.key { margin-right: 1em } .key i { display: inline-block; width: .8em; height: .8em; margin-right: .3em; background: var(--shade) }
</style>
<h1>Stile audit</h1>
)";

// The lines of the kernels' source files.
class Sources {
 public:
  explicit Sources(std::optional<std::string> folder) : folder_(std::move(folder)) {}

  // Empty if the file is not at hand.
  std::string line_at(const SourceLine& at) {
    const auto [entry, is_new] = files_.try_emplace(at.file);
    if (is_new) entry->second = read(at.file);
    if (at.line < 1 || at.line > std::ssize(entry->second)) return {};
    const std::string& line = entry->second[at.line - 1];
    return line.substr(std::min(line.find_first_not_of(" \t"), line.size()), longest_line);
  }

 private:
  static constexpr std::size_t longest_line = 200, largest_file = 16 << 20;

  // PTX can name any file, such as the secrets' own, so only source files are opened.
  std::vector<std::string> read(const fs::path& name) const {
    constexpr std::string_view extensions[] = {".cu", ".cuh", ".h", ".hpp", ".cpp", ".py", ".ptx"};
    if (!name.is_absolute() && !folder_) return {};
    std::error_code error;
    const fs::path path = fs::canonical(folder_.value_or("") / name, error);
    if (error || std::count(std::begin(extensions), std::end(extensions), path.extension().string()) == 0) return {};
    if (!fs::is_regular_file(path, error) || fs::file_size(path, error) > largest_file) return {};
    std::vector<std::string> lines;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) lines.push_back(line.substr(0, line.find('\r')));
    return lines;
  }

  std::optional<std::string> folder_;
  std::map<std::string, std::vector<std::string>> files_;
};

std::string item_at(std::string_view what, const InliningChain& where, Sources& sources) {
  std::string html = text("<li>{} <small>{}</small>", escaped(audit::ends_of(where)), escaped(what));
  for (const SourceLine& at : audit::end_lines(where)) html += text("<pre>{}</pre>", escaped(sources.line_at(at)));
  return html;
}

std::string leak_html(const Leak& leak, Sources& sources) {
  std::string html = text(R"(<article><h3><span class="{}">{}</span> in <code>{}</code>{}</h3><p>{}</p><ul>)",
                          leak.fails ? "fail" : "allowed", name_of(leak.kind), escaped(leak.kernel),
                          leak.fails ? "" : ", allowed by the policy", escaped(leak.message));
  for (const Finding::Party& party : leak.parties) html += item_at(party.opcode, party.where, sources);
  html += "</ul>";
  if (!leak.path.empty()) html += text("<h4>The path from '{}'</h4>", escaped(leak.secret));
  html += "<ol>";
  for (const Finding::Party& step : leak.path) html += item_at(step.opcode, step.where, sources);
  html += "</ol>";
  if (leak.witness) html += text("<p><b>Witness:</b> {}</p>", escaped(audit::sentence_of(*leak.witness)));
  return html + "</article>\n";
}

std::string list_html(std::string_view heading, const std::vector<std::string>& items) {
  std::string html;
  for (const std::string& item : items) html += "<li>" + escaped(item);
  return items.empty() ? "" : text("<h2>{}</h2><ul>{}</ul>\n", heading, html);
}

std::string_view class_of(std::optional<bool> passed) {
  if (!passed) return "unchecked";
  return *passed ? "pass" : "fail";
}

}  // namespace

std::string AuditReport::html() const {
  using stile::text;
  Sources sources(source_folder);
  const std::string_view status = verdict() == Verdict::none ? class_of({}) : class_of(verdict() == Verdict::clean);
  std::string page = text(R"({}<p class="summary {}">{}</p>)", head, status, escaped(audit::summary_of(*this)));
  if (!findings.empty()) page += "<h2>Findings</h2>\n";
  for (const Leak& leak : findings) page += leak_html(leak, sources);
  if (!declassified.empty()) {
    page += "<h2>Declassified</h2><ul>";
    for (const Declassification& line : declassified) page += item_at(line.secret, line.where, sources);
    page += "</ul>\n";
  }
  page += list_html("Notes", notes) + list_html("Secrets", secrets) + "<h2>Launches</h2>\n";
  for (const AuditedLaunch& launch : extents) {
    page += text("<h3><code>{}</code></h3><p>{}</p>\n", escaped(launch.kernel), escaped(audit::extents_of(launch)));
    if (launch.pictures) page += audit::draw(*launch.pictures);
  }
  page += "<h2>Checklist</h2><table>\n";
  for (const ChecklistLine& line : checklist()) {
    page += text("<tr><td class=\"{}\"><b>{}</b><td>{}<td>{}\n", class_of(line.passed), audit::status_of(line),
                 escaped(line.question), escaped(line.detail));
  }
  return page + "</table></html>\n";
}

}  // namespace stile
