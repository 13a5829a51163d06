// Conveniences only: every page works without this.

// The cookie has taken over from the token, which should not be copied along with an address.
const here = new URL(location.href);
if (here.searchParams.has("token")) {
  here.searchParams.delete("token");
  history.replaceState(null, "", here);
}

// The slider says where it is, and goes there when a pointer lets go. Keys need Enter.
const slider = document.getElementById("as-of");
if (slider) {
  const later = slider.form.querySelector(".later");
  slider.addEventListener("input", () => {
    const x = (1000 * slider.value) / slider.max;
    slider.form.querySelector("output").value = slider.valueAsNumber.toLocaleString("en");
    later.setAttribute("x", x);
    later.setAttribute("width", 1000 - x);
  });
  let byPointer = false;
  slider.addEventListener("pointerdown", () => (byPointer = true));
  slider.addEventListener("keydown", () => (byPointer = false));
  slider.addEventListener("change", () => byPointer && slider.form.requestSubmit());
}

// In a lineage, the item under the pointer or the focus lights up its edges.
const lineage = document.querySelector(".lineage");
for (const type of lineage ? ["pointerover", "focusin"] : []) {
  lineage.addEventListener(type, ({ target }) => {
    const id = target.closest(".node")?.dataset.id;
    for (const edge of lineage.querySelectorAll(".edge")) {
      edge.classList.toggle("lit", edge.dataset.ends.split(" ").includes(id));
    }
  });
}

// Follow a verification that is under way, and show what it finds.
async function followVerification() {
  const seal = document.getElementById("seal");
  if (seal.dataset.state !== "running") return;
  const reply = await fetch(seal.href);
  if (!reply.ok) return;
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  for (const id of ["verdict", "heads"]) {
    document.getElementById(id)?.replaceWith(page.getElementById(id));
  }
  // Changed in place, so that it keeps the focus.
  seal.textContent = page.getElementById("seal").textContent;
  seal.dataset.state = page.getElementById("seal").dataset.state;
  setTimeout(followVerification, 1000);
}
setTimeout(followVerification, 200);
