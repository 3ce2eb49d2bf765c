// The desk page, where an editor gets suggestions and records a pick.
// Each of these modules shows one part of the open story, or handles one kind of call.

import { articleForm } from "./article_form.js";
import "./which_story.js";
import "./suggestion_list.js";
import "./headline_form.js";
import "./suggesting.js";
import "./recording.js";
import "./other_tabs.js";
import "./read_ahead.js";

import { byId } from "./elements.js";
import { followModel } from "./model.js";
import { redraw } from "./open_story.js";

redraw();
// The form is hidden until now, because showing the story would overwrite anything typed in it.
byId("desk").hidden = false;
articleForm.elements.body.focus();
followModel(redraw);
