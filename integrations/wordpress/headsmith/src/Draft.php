<?php

namespace Headsmith;

use WP_Post;

/**
 * Turns a draft into all that a reader of it would see.
 *
 * Headsmith leaves the figures, asides and captions out of any HTML, because in a web page few are the
 * story's. In a post they are, so they are sent as plain paragraphs.
 */
final class Draft
{
    /** These show other posts, the site's furniture, or what was last saved of this post, such as its title. */
    private const NOT_THE_STORY = '~^core/(archives|breadcrumbs|calendar|categories|comment|footnotes|latest-|loginout'
        . '|navigation|page-list|post-|query|rss|search|site-|social-link|tag-cloud|template-part|term)~';
    private const CAPTION = '~<(?|(figcaption|caption)\b|(p|dd)\b(?=[^<>]*wp-caption-text))[^<>]*>(.*?)</\1>~is';

    /** @param string $footnotes JSON, as the block editor keeps them. */
    public static function body(WP_Post $post, string $content, string $footnotes, int $picture): string
    {
        $html = self::rendered($post, $content);
        preg_match_all(self::CAPTION, $html, $found);
        $captions = $found[2];
        if ($picture && current_user_can('read_post', $picture)) {
            $captions[] = (string) wp_get_attachment_caption($picture);
        }
        $html = preg_replace(self::CAPTION, '', $html);
        $html = preg_replace('~<(/?)(?:figure|aside|footer)(?=[\s>])~i', '<$1div', $html);
        // These come last, so that the caption of a picture at the top is not taken for the story's opening.
        foreach ([...$captions, ...self::notesIn($footnotes)] as $each) {
            $html .= self::paragraph($each);
        }
        return $html;
    }

    /** With its synced patterns, its other dynamic blocks and its shortcodes filled in. */
    private static function rendered(WP_Post $post, string $content): string
    {
        $GLOBALS['post'] = $post;
        setup_postdata($post);
        $skip = fn ($html, $block) => preg_match(self::NOT_THE_STORY, $block['blockName'] ?? '') ? '' : $html;
        add_filter('pre_render_block', $skip, 10, 2);
        ob_start(); // What a shortcode prints would spoil the answer's JSON.
        $html = do_shortcode(do_blocks($content));
        $printed = ob_get_clean();
        remove_filter('pre_render_block', $skip);
        return $html . $printed;
    }

    private static function notesIn(string $footnotes): array
    {
        $notes = json_decode($footnotes, true);
        return is_array($notes) ? array_filter(array_column($notes, 'content'), 'is_string') : [];
    }

    /** Headsmith also drops a line that opens with "Photo:" or "FILE", or ends with a credit in brackets. */
    private static function paragraph(string $html): string
    {
        if (Text::of($html) === '') {
            return '';
        }
        return "\n<p>• " . preg_replace('~\(([^()]*)\)\.?((?:\s|</\w+>)*)$~', '$1$2', $html) . '</p>';
    }
}
