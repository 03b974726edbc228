// Holds the tracker against the simulator itself: a byte that changes when only secrets change must be called secret.
#include <gmock/gmock.h>

#include <filesystem>
#include <numeric>
#include <random>

#include "audit/session.hpp"
#include "launch/loaded.hpp"
#include "sim/exec/families.hpp"
#include "sim/stream.hpp"
#include "stile/audit.hpp"
#include "support/paths.hpp"
#include "support/text.hpp"

namespace stile::testing {
namespace {

using audit::HostBytes;

std::span<std::byte> bytes_of(const Buffer& buffer) {
  return {sim::host_range(buffer.data(), buffer.bytes()), buffer.bytes()};
}

struct Tracked {
  std::shared_ptr<audit::Session> session = std::make_shared<audit::Session>(std::nullopt);
  Stream stream = sim::observed_stream({.print = [](std::string_view) {}}, session);

  // `other` is what `buffer` holds after a run on other secrets. Gives how many bytes differ, and how many are public.
  std::pair<std::size_t, std::size_t> compare(const Buffer& buffer, const Buffer& other) const {
    const HostBytes ours = bytes_of(buffer), theirs = bytes_of(other);
    std::size_t public_bytes = 0;
    session->shadow.for_each_run(ours, [&](HostBytes run, audit::Label label) {
      if (audit::is_secret(label)) return;
      public_bytes += run.size();
      EXPECT_TRUE(std::equal(run.begin(), run.end(), &theirs[run.data() - ours.data()]))
          << "a secret changes the public bytes from " << run.data() - ours.data();
    });
    return {
        std::inner_product(ours.begin(), ours.end(), theirs.begin(), std::size_t{0}, std::plus(), std::not_equal_to()),
        public_bytes};
  }
};

TEST(Soundness, EveryInstructionOfTheSimulatorHasAFamily) {
  using namespace sim;
  for (const auto family : sim::families) {
    for (const Opcode& opcode : family()) EXPECT_TRUE(audit::family_of(opcode.name)) << opcode.name;
  }
  for (const char* unknown : {"tex.2d.v4.f32.s32", "multimem.st.b32", "wgmma.other", "tensormap.other", "cp.other"}) {
    EXPECT_FALSE(audit::family_of(unknown)) << unknown;
  }
}

TEST(Soundness, CorpusKernelsWithEachInputSecret) {
  SKIP_WITHOUT_SHARED("ptx/run");
  std::mt19937 random(1);
  std::size_t compared = 0;
  for (const auto& folder : std::filesystem::directory_iterator(shared_path("ptx/run"))) {
    const std::string path = folder.path() / "launch.json";
    for (std::size_t secret = 0, buffers = 1; secret < buffers; ++secret) {
      const detail::LoadedLaunch launch = launch::load(path, Device::sim());
      buffers = launch.buffers.size();
      if (launch.description.buffers[secret].file.empty()) continue;
      SCOPED_TRACE(path + ": " + launch.description.buffers[secret].name);
      const Tracked tracked;
      tracked.session->mark_secret({bytes_of(launch.buffers[secret])}, "secret", "");
      launch::run(launch, tracked.stream);
      if (tracked.session->is_steered()) continue;

      const detail::LoadedLaunch other = launch::load(path, Device::sim());
      for (std::byte& byte : bytes_of(other.buffers[secret])) byte = static_cast<std::byte>(random());
      launch::run(other, Stream(Device::sim()));
      for (std::size_t index = 0; index < buffers; ++index) {
        const std::size_t changed = tracked.compare(launch.buffers[index], other.buffers[index]).first;
        compared += index != secret && changed > 0 ? 1 : 0;
      }
    }
  }
  EXPECT_GT(compared, 40);
}

// Each step reads and writes the registers r0 to r3 (R), and stores all four. N is a small number and W any word.
std::string random_kernel(std::mt19937& random, unsigned steps) {
  constexpr std::string_view forms[] = {
      "and.b32 R, R, 0xff00ff;",
      "and.b32 R, 0xffff0100, R;",
      "or.b32 R, R, R;",
      "xor.b32 R, R, W;",
      "not.b32 R, R;",
      "shl.b32 R, R, N;",
      "shr.u32 R, R, N;",
      "shr.s32 R, R, N;",
      "bfe.u32 R, R, N, N;",
      "bfe.s32 R, R, N, N;",
      "prmt.b32 R, R, R, W;",
      "prmt.b32 R, R, R, R;",
      "and.b32 R, R, W;",
      "or.b32 R, W, R;",
      "lop3.b32 R, R, R, R, N;",
      "add.u32 R, R, R;",
      "add.s16x2 R, R, R;",
      "mul.lo.u32 R, R, N;",
      "mad.lo.s32 R, N, R, R;",
      "bfi.b32 R, R, R, N, N;",
      "shf.l.wrap.b32 R, R, R, N;",
      "shf.r.clamp.b32 R, R, R, N;",
      "mad.lo.u32 n, t, N, N; shr.s32 R, R, n;",
      "and.b32 n, R, 33; shl.b32 R, R, n;",
      "mad.lo.u32 n, t, N, N; bfe.s32 R, R, n, N;",
      "mov.b64 d, {R, R}; mad.lo.u64 d, d, N, W; mov.b64 {r0, r2}, d;",
      "mov.b64 d, {R, R}; bfe.s64 d, d, N, N; bfi.b64 d, d, d, N, N; mov.b64 {r3, r2}, d;",
      "prmt.b32.rc8 R, R, R, N;",
      "cvt.s32.s8 R, R;",
      "cvt.u32.u16 R, R;",
      "cvt.s8.u32 R, R;",
      "cvt.u16.s8 R, R;",
      "cvt.sat.u8.s32 R, R;",
      "mov.b32 {g, h}, R; shr.s16 h, h, N; mov.b32 R, {h, g};",
      "mov.b64 d, {R, R}; shl.b64 d, d, N; mov.b64 {R, _}, d;",
      "mov.b64 d, {R, R}; shr.s64 d, d, N; mov.b64 {r1, r2}, d;",
      "cvt.s64.s32 d, R; mov.b64 {_, R}, d;",
      "mov.b32 {b0, b1, b2, b3}, R; mov.b32 R, {b2, b0, b3, b3};",
      "selp.b32 R, R, R, odd;",
      "@odd mov.b32 R, R;",
      "shfl.sync.down.b32 R, R, N, 31, -1;",
      "shfl.sync.bfly.b32 R, R, N, 31, -1;",
      "st.shared.v4.b32 [own], {R, R, R, R}; ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {r0, r3}, [own];",
      "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [own], {R, R, R, R}; ld.shared.s16 R, [own+6];",
      "st.shared.u8 [own+1], R; ld.shared.v2.u16 {r2, r1}, [own];",
      "ld.global.u32 R, [in];",
      "ld.global.v2.u32 {r1, r3}, [in+8];",
  };
  std::string body;
  for (unsigned step = 0; step < steps; ++step) {
    for (const char letter : forms[random() % std::size(forms)]) {
      if (letter == 'R') body += text("r{}", random() % 4);
      if (letter == 'N') body += std::to_string(random() % 36);
      if (letter == 'W') body += std::to_string(random());
      if (letter != 'R' && letter != 'N' && letter != 'W') body += letter;
    }
    body += text("\nst.global.v4.b32 [out+{}], {{r0, r1, r2, r3}};\n", step * 512);
  }
  return R"(.version 8.3
    .target sm_90a
    .address_size 64
    .entry steps(.param .u64 first, .param .u64 second) {
      .reg .b32 r<4>, t, n, own; .reg .b64 d, in, out; .reg .b16 g, h; .reg .b8 b<4>; .reg .pred odd;
      .shared .align 16 .b8 tile[512];
      mov.u32 t, %tid.x; mov.u32 own, tile; mad.lo.u32 own, t, 16, own;
      ld.param.u64 in, [first]; mad.wide.u32 in, t, 16, in; ld.param.u64 out, [second]; mad.wide.u32 out, t, 16, out;
      and.b32 t, t, 1; setp.eq.u32 odd, t, 1; ld.global.v4.b32 {r0, r1, r2, r3}, [in];
  )" + body +
         "ret; }";
}

TEST(Soundness, RandomProgramsWithSomeBytesSecret) {
  constexpr unsigned steps = 24, programs = 400, bytes = 512;
  std::mt19937 random(2);
  std::size_t changed = 0, public_bytes = 0;
  for (unsigned program = 0; program < programs && !HasFailure(); ++program) {
    const std::string ptx = random_kernel(random, steps);
    SCOPED_TRACE(ptx);
    const Kernel kernel = Module::from_ptx(Device::sim(), ptx).kernel("steps");
    const Buffer in(Device::sim(), bytes), out(Device::sim(), steps * bytes), other(Device::sim(), steps * bytes);
    std::vector<HostBytes> secrets;
    // Lanes that are all alike take a shorter path through the tracker.
    const unsigned in_every_lane = program % 2 == 0 ? 0 : random() % 0xffff + 1;
    for (unsigned at = 0; std::byte & byte : bytes_of(in)) {
      byte = static_cast<std::byte>(random());
      if (in_every_lane == 0 ? random() % 6 == 0 : (in_every_lane >> at++ % 16 & 1) != 0)
        secrets.emplace_back(&byte, 1);
    }
    const Tracked tracked;
    tracked.session->mark_secret(secrets, "secret", "");
    kernel.launch(tracked.stream, {.block = {32}}, in.data(), out.data());
    for (const HostBytes secret : secrets)
      bytes_of(in)[secret.data() - bytes_of(in).data()] ^= static_cast<std::byte>(random());
    kernel.launch(Stream(Device::sim()), {.block = {32}}, in.data(), other.data());
    const auto counts = tracked.compare(out, other);
    changed += counts.first;
    public_bytes += counts.second;
  }
  // Nor may it call everything secret.
  EXPECT_GT(3 * changed, programs * steps * bytes - public_bytes);
}

TEST(Auditor, FollowsASecretFromOneLaunchToTheNext) {
  const Kernel gather = Module::from_ptx(Device::sim(), R"(.version 8.3
    .target sm_90a
    .address_size 64
    .entry gather(.param .u64 index, .param .u64 table, .param .u64 out) {
      .reg .b64 a, b; .reg .b32 v;
      ld.param.u64 a, [index]; ld.param.u64 b, [table]; ld.global.u32 v, [a]; mad.wide.u32 b, v, 4, b;
      ld.global.u32 v, [b];
      ld.param.u64 a, [out]; st.global.u32 [a], v; ret;
    })")
                            .kernel("gather");
  const Buffer zeros(Device::sim(), 16), secret(Device::sim(), 16), picked(Device::sim(), 4), out(Device::sim(), 4);
  const Auditor auditor;
  EXPECT_THROW(auditor.report(), InvalidArgument);
  auditor.mark_secret(secret, "key");
  EXPECT_THROW(auditor.report().require_clean(), NoVerdict);

  gather.launch(auditor.stream(), {}, zeros.data(), secret.data(), picked.data());
  EXPECT_EQ(auditor.report().verdict(), Verdict::clean);
  gather.launch(auditor.stream(), {}, picked.data(), zeros.data(), out.data());
  const AuditReport report = auditor.report();
  ASSERT_EQ(report.findings.size(), 1);
  const Leak& leak = report.findings.front();
  EXPECT_EQ(leak.kind, FindingKind::secret_address);
  EXPECT_EQ(leak.secret, "key");
  std::vector<int> lines;
  lines.reserve(leak.path.size());
  for (const Finding::Party& step : leak.path) lines.push_back(step.where.front().line);
  EXPECT_THAT(lines, ::testing::ElementsAre(7, 8, 6));
  EXPECT_THROW(report.require_clean(), DeviceError);
}

}  // namespace
}  // namespace stile::testing
